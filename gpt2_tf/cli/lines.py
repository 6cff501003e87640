"""From the bytes of an input file or pipe to numbered lines of text."""

import codecs
import io
import re
from collections.abc import Iterator

from gpt2_tf.encoder import MAX_CHARACTERS
from gpt2_tf.errors import GPT2Error

_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet, a document or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
}
_WIDE = re.compile(b"\xff\xfe|\xfe\xff|\0\0|[^\0]\0[^\0]\0|\0[^\0]\0[^\0]")
_UNDECODED = re.compile("[\udc80-\udcff]")


def as_text(stream: io.BufferedReader, name: str, encoding: str) -> io.TextIOWrapper:
    """Reads CRLF and CR as newlines, and keeps bytes that do not decode for `checked` to report by line."""
    try:
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
    except LookupError:
        raise GPT2Error(f"--encoding is {encoding!r}; name a text encoding, such as utf-8 or cp1252") from None
    head = stream.peek(8)
    for signature, kind in _NOT_TEXT.items():
        if head.startswith(signature):
            raise GPT2Error(f"{name} is {kind}, not text; save it as UTF-8 text with one prompt a line")
    if _WIDE.match(head) and not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        raise GPT2Error(f"{name} looks like UTF-16 or UTF-32; save it as UTF-8, or say which with --encoding utf-16")
    return text


def checked(text: str, encoding: str) -> str:
    """`text` without a byte-order mark or its last newline."""
    text = text.removeprefix("\ufeff").removesuffix("\n")
    if found := _UNDECODED.search(text):
        byte = ord(found[0]) - 0xDC00
        raise GPT2Error(
            f"byte 0x{byte:02X} at character {found.start() + 1} is not {encoding}; "
            "save the text as UTF-8, or name its encoding with --encoding"
        )
    return text


def numbered_lines(text: io.TextIOWrapper, name: str, whole: bool) -> Iterator[tuple[int, str]]:
    """Lines that are not blank or, if `whole`, everything as one. Overlong input ends the reading."""
    read = text.read if whole else text.readline
    number = 0
    try:
        while line := read(MAX_CHARACTERS + 2):
            number += 1
            if len(line) > MAX_CHARACTERS + 1:
                raise GPT2Error(
                    f"{name}, line {number}: over {MAX_CHARACTERS:,} characters; split it into shorter texts"
                )
            if whole or line.removeprefix("\ufeff").strip():
                yield number, line
    except UnicodeError as error:
        raise GPT2Error(f"{name} is not {text.encoding} ({error}); name its encoding with --encoding") from None
