"""Guesses a row's next tokens by copying what followed its latest tokens before. Plain Python, with no tensors."""

from collections.abc import Sequence
from typing import NamedTuple

LONGEST_MATCH = 5
MOST_KEPT = 2**16  # runs of tokens remembered for a row
_MEMORY = 0.85  # how much of the record so far a new outcome leaves standing


class Guess(NamedTuple):
    tokens: list[int]
    chance: float  # that the first is right


class Lookup:
    """Follows one growing list of ids. It keeps score of its guesses, used or not, so wrong ones soon cost nothing."""

    def __init__(self, ids: Sequence[int], greedy: bool) -> None:
        self._ids, self._read = ids, 1
        self._follower: dict[tuple[int, ...], int] = {}  # where the token after a run's latest occurrence is
        self._chance = [0.0, *((0.3 + 0.12 * n) if greedy else 0.08 * n for n in range(1, LONGEST_MATCH + 1))]
        self._new_from = len(ids)

    def guess(self, count: int) -> Guess:
        ids = self._ids
        if len(self._follower) > MOST_KEPT:
            self._follower.clear()
        for at in range(self._read, len(ids)):
            if at >= self._new_from and (match := self._match(at))[0]:
                self._chance[match[0]] = _MEMORY * self._chance[match[0]] + (1 - _MEMORY) * (ids[match[1]] == ids[at])
            for size in range(1, min(LONGEST_MATCH, at) + 1):
                self._follower[tuple(ids[at - size : at])] = at
        self._read = len(ids)
        size, source = self._match(len(ids))
        # A copy that reaches the end goes on with itself, as a loop in the text would.
        return Guess([ids[source + i % (len(ids) - source)] for i in range(count if size else 0)], self._chance[size])

    def _match(self, end: int) -> tuple[int, int]:
        """The longest run before `end` that occurred earlier, and where its follower is."""
        for size in range(min(LONGEST_MATCH, end), 0, -1):
            if source := self._follower.get(tuple(self._ids[end - size : end])):
                return size, source
        return 0, 0
