"""The sizes that work is rounded up to, so that XLA meets a small, fixed set of shapes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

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


def packs(items: Iterable[Item], length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Deals `items` into packs of at most PACK_TOKENS tokens, looking a pack ahead; a longer item goes alone."""
    waiting: list[tuple[Item, int]] = []
    tokens = 0
    for item in items:
        waiting.append((item, length(item)))
        tokens += waiting[-1][1]
        while tokens >= 2 * PACK_TOKENS:
            yield _take_fullest(waiting)
            tokens = sum(size for _, size in waiting)
    while waiting:
        yield _take_fullest(waiting)


def _take_fullest(waiting: list[tuple[Item, int]]) -> list[Item]:
    """Removes the first item, and the earliest others that fill its pack best."""
    first, size = waiting.pop(0)
    fitting = (2 << max(0, PACK_TOKENS - size)) - 1
    totals = [1]  # for each tail of the list, bit n says that some of its items add up to n
    for _, size in reversed(waiting):
        totals.append((totals[-1] | totals[-1] << size) & fitting)
    pack, left, room = [first], [], totals.pop().bit_length() - 1
    for (item, size), later in zip(waiting, reversed(totals), strict=True):
        if size <= room and later >> (room - size) & 1:
            pack.append(item)
            room -= size
        else:
            left.append((item, size))
    waiting[:] = left
    return pack
