"""Guesses a row's next tokens by copying what followed its latest tokens before. Plain Python, with no tensors."""

import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

LONGEST_MATCH = 5
MOST_KEPT = 2**16  # runs of tokens remembered for a row
_MEMORY = 0.85  # how much of the record so far a new outcome leaves standing
_WORTH_A_PLACE = 0.1  # the chance that a guessed token and all before it are right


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
        self.patience = 3 if greedy else 12  # tokens to make in other ways before looking again

    def guess(self, count: int, drafts: Sequence[int] = ()) -> Guess:
        """Up to `count` tokens to follow the ids and `drafts`, for as long as they might well be right."""
        self._catch_up()
        ids = [*self._ids[-LONGEST_MATCH:], *drafts]
        size, source = self._match(ids)
        # A copy that reaches the end goes on with itself, as a loop in the text would.
        copied = itertools.cycle([*self._ids[source : source + count], *drafts])
        chances = (self._chance[min(size + ahead, LONGEST_MATCH)] for ahead in range(count if size else 0))
        likely = sum(chance >= _WORTH_A_PLACE for chance in itertools.accumulate(chances, operator.mul))
        return Guess(list(itertools.islice(copied, likely)), self._chance[size])

    def _catch_up(self) -> None:
        ids = self._ids
        if len(self._follower) > MOST_KEPT:
            self._follower.clear()
        for at in range(self._read, len(ids)):
            if at >= self._new_from and (match := self._match(ids[max(0, at - LONGEST_MATCH) : at]))[0]:
                self._chance[match[0]] = _MEMORY * self._chance[match[0]] + (1 - _MEMORY) * (ids[match[1]] == ids[at])
            for size in range(1, min(LONGEST_MATCH, at) + 1):
                self._follower[tuple(ids[at - size : at])] = at
        self._read = len(ids)

    def _match(self, ids: Sequence[int]) -> tuple[int, int]:
        """The longest run at the end of `ids` that occurred earlier, and where its follower is."""
        for size in range(min(LONGEST_MATCH, len(ids)), 0, -1):
            if source := self._follower.get(tuple(ids[-size:])):
                return size, source
        return 0, 0
