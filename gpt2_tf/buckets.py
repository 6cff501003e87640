"""The sizes that work is rounded up to, so that XLA meets a small, fixed set of shapes."""

from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item", bound=Sized)

PACK_TOKENS = 1024


def _round_up(size: int, smallest: int, halfway_from: int) -> int:
    """The next power of two or, above `halfway_from`, the next size halfway between two powers."""
    power = max(smallest, 1 << max(size - 1, 0).bit_length())
    halfway = power * 3 // 4
    return halfway if halfway > halfway_from and size <= halfway else power


def row_bucket(rows: int) -> int:
    """1, 2, 4, 8, 16, 24, 32, 48, 64, 96, ..."""
    return _round_up(rows, smallest=1, halfway_from=16)


def token_bucket(tokens: int) -> int:
    """16, 32, 48, 64, 96, ..., 512, then every 128. The small ones are row buckets too, and share their stages."""
    return _round_up(tokens, smallest=16, halfway_from=32) if tokens <= 512 else -(-tokens // 128) * 128


def length_bucket(length: int, window: int) -> int:
    """64, 128, 192, 256, 384, ..., the window."""
    return min(window, _round_up(length, smallest=64, halfway_from=128))


def packs(sequences: Iterable[Item]) -> Iterator[list[Item]]:
    """Cuts `sequences` into runs of at most PACK_TOKENS tokens; a longer sequence is a run by itself."""
    pack: list[Item] = []
    tokens = 0
    for sequence in sequences:
        if pack and tokens + len(sequence) > PACK_TOKENS:
            yield pack
            pack, tokens = [], 0
        pack.append(sequence)
        tokens += len(sequence)
    if pack:
        yield pack
