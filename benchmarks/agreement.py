"""Whether a contestant computed what the reference did. A fast wrong answer must not pass for a result."""

import os
from typing import NamedTuple

import numpy as np

from benchmarks.turns import Turn

# A right implementation stays well inside these, and one with a wrong position, mask or weight falls far outside.
LARGEST_MEAN_ERROR = {"float32": 0.005, "reduced": 0.5}
SMALLEST_SHARE_OF_IDS = {"float32": 0.6, "reduced": 0}  # Rounding may part two greedy texts at any token.


class Agreement(NamedTuple):
    summary: str
    is_near: bool


def _row_pairs(turns: list[Turn], reference: list[Turn]) -> list[tuple[list[float], list[float]]]:
    return [pair for a, b in zip(turns, reference, strict=False) for pair in zip(a.outputs, b.outputs, strict=True)]


def of_ids(turns: list[Turn], reference: list[Turn], precision_class: str) -> Agreement:
    """The share of greedy ids that come before a row's first difference."""
    pairs = _row_pairs(turns, reference)
    same = sum(len(os.path.commonprefix(pair)) for pair in pairs)  # noqa: RUF071
    share = same / max(1, sum(min(map(len, pair)) for pair in pairs))
    return Agreement(f"{share:.0%}", share >= SMALLEST_SHARE_OF_IDS[precision_class])


def of_logprobs(turns: list[Turn], reference: list[Turn], precision_class: str) -> Agreement:
    """The mean absolute difference."""
    error = float(np.abs(np.concatenate([np.subtract(*pair) for pair in _row_pairs(turns, reference)])).mean())
    return Agreement(f"{error:.1e}", error <= LARGEST_MEAN_ERROR[precision_class])
