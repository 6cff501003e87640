"""Cuts a text of any length into windows that between them score each token once. No tensors."""

from collections.abc import Iterator
from typing import NamedTuple


class Window(NamedTuple):
    """Tokens `start` to `end` - 2 go in, and tokens `first_scored` to `end` - 1 are scored."""

    start: int
    first_scored: int
    end: int


def windows(length: int, first_scored: int, size: int, stride: int) -> Iterator[Window]:
    """Windows of `size` inputs, `stride` apart, over `length` tokens of which the first `first_scored` are context."""
    first_scored = max(first_scored, 1)
    # Of a long context, drop only as much as it takes to leave room for one stride of the text.
    start = max(0, min(length, first_scored + stride) - 1 - size)
    while first_scored < length:
        end = min(length, start + size + 1)
        yield Window(start, first_scored, end)
        start, first_scored = start + stride, end
