"""What every contestant's runner is given and must do."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import Job


@dataclasses.dataclass(frozen=True)
class Setup:
    size: str
    precision: str
    variant: str
    folder: Path  # where the converted models of this size, or this run's exports, lie
    threads: int

    def prepared(self, name: str) -> str:
        if not (path := self.folder / name).exists():
            raise FileNotFoundError(f"{path} is missing; run python -m benchmarks.prepare --model {self.size}")
        return str(path)


class BaseRunner(abc.ABC):
    @abc.abstractmethod
    def generate(self, job: Job) -> Sequence[Sequence[int]]:
        """Each row's new ids."""

    @abc.abstractmethod
    def score(self, rows: list[list[int]]) -> Sequence[Sequence[float]]:
        """The log-probability of every token but each row's first."""

    def run(self, job: Job) -> Sequence[Sequence[float]]:
        return self.generate(job) if job.new_tokens else self.score(job.rows)


def score_padded(
    rows: list[list[int]], batch_tokens: int, logprobs_of: Callable[[NDArray[np.int64]], NDArray[np.float32]]
) -> list[list[float]]:
    """Scores rows in batches of like lengths. Pads go on the right, where a causal model needs no mask for them."""
    order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    scores: list[list[float]] = [[] for _ in rows]
    while order:
        longest = len(rows[order[0]])
        count = max(1, batch_tokens // longest)
        batch, order = order[:count], order[count:]
        ids = np.array([rows[index] + [0] * (longest - len(rows[index])) for index in batch], np.int64)
        for index, logprobs in zip(batch, logprobs_of(ids), strict=True):
            scores[index] = logprobs[: len(rows[index]) - 1].tolist()
    return scores
