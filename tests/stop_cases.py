"""Where a row stops. The engine's `Transcript` and the export's `Transcripts` are both held to these cases."""

from typing import NamedTuple

from gpt2_tf.encoder import BYTE_SYMBOLS, END_OF_TEXT, Encoder

END = END_OF_TEXT.encode()


class Case(NamedTuple):
    """Feed `ids` until the row stops or they run out, then close it."""

    name: str
    tokens: list[bytes]
    stop: tuple[str, ...]
    text: str
    stopped_by: int | None  # how many tokens were taken, if it stopped
    ignore_eos: bool = False

    @property
    def ids(self):
        return [ENCODER.token_bytes.index(token) for token in self.tokens]


CASES = [
    Case("no stop", [b"a", b"bc"], (), "abc", None),
    Case("end id", [b"a", END, b"b"], (), "a", 2),
    Case("end id first", [END, b"b"], (), "", 1),
    Case("end spelled out", [b"a", b"<", b"|", b"end", b"oftext", b"|", b">", b"b"], (), "a", 7),
    Case("end shares tokens with punctuation", [b"a", b".<", b"|", b"endoftext", b"|", b">!", b"b"], (), "a.", 6),
    Case("end begun but not finished", [b"a", b"<|", b"end"], (), "a<|end", None),
    Case("end id ignored", [b"a", END, b"b"], (), f"a{END_OF_TEXT}b", None, ignore_eos=True),
    Case("spelled end ignored", [b"<|", b"endoftext", b"|>", b"b"], (), f"{END_OF_TEXT}b", None, ignore_eos=True),
    Case("stop within an ignored end", [b"a", END, b"b"], ("of",), "a<|end", 2, ignore_eos=True),
    Case("end id adds no text to match", [b"a", END], ("a<",), "a", 2),
    Case("stop inside a token", [b"one two three", b"x"], ("two",), "one ", 1),
    Case("stop across tokens", [b"ab", b"cd", b"ef", b"g"], ("bcde",), "a", 3),
    Case("stop at the start", [b"\n", b"a"], ("\n",), "", 1),
    Case("stop at the last token", [b"a", b"b"], ("b",), "a", 2),
    Case("false start", [b"a", b"a", b"a", b"b", b"c"], ("aab",), "a", 4),
    Case("first of two occurrences", [b"x.y.z"], (".",), "x", 1),
    Case("earliest stop wins", [b"abcd"], ("c", "bcd"), "a", 1),
    Case("first completed stop wins", [b"abc", b"d"], ("c", "bcd"), "ab", 1),
    Case("stop longer than the text", [b"ab"], ("abc",), "ab", None),
    Case("stop is no pattern", [b"abc", b"a.*", b"d"], (".*",), "abca", 2),
    Case("character across tokens", [b"a\xe2", b"\x82", b"\xac"], (), "a€", None),
    Case("stop character across tokens", [b"a\xf0\x9f", b"\x99", b"\x82b", b"c"], ("🙂",), "a", 3),
    Case("unfinished character at the limit", [b"a", b"\xe2\x82"], (), "a\ufffd", None),
    Case("unfinished character before the end id", [b"a\xe2", END], (), "a\ufffd", 2),
    Case("broken bytes before a stop", [b"\xff\xe2", b"\x82.", b"a"], (".",), "\ufffd\ufffd", 2),
    Case("unfinished character is not yet U+FFFD", [b"\xe0", b"\xa4", b"\x95", b"a"], ("\ufffd",), "कa", None),
    Case("broken byte matches U+FFFD", [b"a", b"\xe2", b"b", b"c"], ("\ufffd",), "a", 3),
    Case("unfinished character matches once closed", [b"a", b"\xe2"], ("\ufffd",), "a", 2),
]


def _encoder():
    spelled = ("".join(BYTE_SYMBOLS[byte] for byte in token) for case in CASES for token in case.tokens)
    return Encoder({token: id_ for id_, token in enumerate(dict.fromkeys([*BYTE_SYMBOLS, *spelled]))}, [])


ENCODER = _encoder()
