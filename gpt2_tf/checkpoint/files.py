"""Reading a model's small files, and saying in one line what is wrong with a file."""

import contextlib
import errno
import hashlib
import json
import re
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpt2_tf.errors import GPT2Error

MAX_TEXT_BYTES = 64 * 2**20
GET_AGAIN = "copy or download it again"
MAKE_ROOM = "free some space or choose another folder"

_SHORT = reprlib.Repr()
_SHORT.maxstring = 60
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)", re.IGNORECASE)
_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), MAKE_ROOM),
    errno.EACCES: "change its permissions or choose another folder",
    errno.EROFS: "choose a folder that can be written",
}


def fault(thing: object, cause_and_remedy: str) -> GPT2Error:
    """The error for `thing`, on one line whatever a path or a library's message holds."""
    return GPT2Error(" ".join(f"{thing} {cause_and_remedy}".splitlines()))


def brief(value: object) -> str:
    """A value from a file, short enough for a message."""
    return json.dumps(value) if value is None or isinstance(value, bool) else _SHORT.repr(value)


@contextlib.contextmanager
def os_errors(thing: object) -> Iterator[None]:
    """Reports the operating system's refusals as faults of the file that they name, or else of `thing`."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "check the path")
        raise fault(error.filename or thing, f"cannot be used: {error.strerror or error}; {remedy}") from error


def present(path: Path) -> bool:
    """Counts a broken link too, which is to be reported rather than taken for an absent optional file."""
    return path.is_symlink() or path.exists()


def check_file(path: Path) -> None:
    """Raises if `path` is missing, empty, or one of the things that a failed copy leaves in a file's place."""
    if not path.exists():
        cause = f"is a link to {path.readlink()}, which is missing" if path.is_symlink() else "is missing"
        raise fault(path, f"{cause}; {GET_AGAIN}")
    if not path.is_file():
        raise fault(path, f"is not a regular file; {GET_AGAIN}")
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        raise fault(path, f"is empty; {GET_AGAIN}")
    if start.startswith(b"version https://git-lfs"):
        raise fault(path, "is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")
    if _WEB_PAGE.match(start):
        raise fault(path, "is an HTML or XML page, not the file itself; download it again from its raw address")


def read_text(path: Path) -> str:
    """The file's UTF-8 text, without a byte-order mark and with every line ending as `\\n`."""
    check_file(path)
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise fault(path, f"has {size:,} bytes, over the limit of {MAX_TEXT_BYTES:,}; check that it is the right file")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise fault(path, f"is not UTF-8 text (at byte {error.start}); save it as UTF-8, or {GET_AGAIN}") from error
    if "\0" in text:
        raise fault(path, f"is not UTF-8 text (it has zero bytes); save it as UTF-8, or {GET_AGAIN}")
    return text


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        values = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise fault(path, f"is not valid JSON ({error}); correct it, or {GET_AGAIN}") from error
    if not isinstance(values, dict):
        raise fault(path, f"holds {brief(values)}, not a JSON object; {GET_AGAIN}")
    return values


def _number(text: str) -> float:
    """JSON has one kind of number, and some writers spell 768 as 768.0."""
    return int(number) if (number := float(text)).is_integer() else number


def write_json(path: Path, values: object) -> None:
    path.write_bytes(f"{json.dumps(values, indent=2)}\n".encode())


def check_settings(path: Path, settings: dict[str, Any], supported: dict[str, tuple[object, ...]]) -> None:
    """Refuses by name a setting that is present and has none of its `supported` values."""
    for name, values in supported.items():
        if name in settings and settings[name] not in values:
            raise fault(
                path,
                f"sets {name} to {brief(settings[name])}, but only GPT-2's {brief(values[0])} is supported; "
                "run this model with transformers",
            )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
