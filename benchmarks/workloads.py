"""The work that contestants are timed on."""

import dataclasses
import math
import random
import statistics

from benchmarks.corpus import Corpus


@dataclasses.dataclass(frozen=True)
class Job:
    """One call: continue each row by `new_tokens`, or score the rows if that is 0."""

    rows: list[list[int]]
    new_tokens: int = 0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0

    @property
    def greedy(self) -> bool:
        return self.top_k == 0 and self.top_p == 1

    @property
    def lengths_due(self) -> list[int]:
        return [self.new_tokens or len(row) - 1 for row in self.rows]


@dataclasses.dataclass(frozen=True)
class Workload:
    """Lengths are the same in every round, so that the warm-up meets every shape; only the text is new."""

    lengths: tuple[int, ...]
    new_tokens: int = 0
    top_k: int = 0
    top_p: float = 1.0

    def job(self, corpus: Corpus, seed: int) -> Job:
        return Job([corpus.take(length) for length in self.lengths], self.new_tokens, self.top_k, self.top_p, seed)

    @property
    def samples(self) -> bool:
        return self.top_k > 0 or self.top_p < 1

    @property
    def is_one_stream(self) -> bool:
        return len(self.lengths) == 1 and self.new_tokens > 0


def _shuffled(lengths: list[int]) -> tuple[int, ...]:
    return tuple(random.Random(0).sample(lengths, len(lengths)))


def _log_normal(rows: int) -> tuple[int, ...]:
    """Evenly spaced quantiles, held within 4 to 138; 32 rows come to about 1,400 tokens."""
    curve = statistics.NormalDist(math.log(31), 0.95)
    return _shuffled([min(138, max(4, round(math.exp(curve.inv_cdf((i + 0.5) / rows))))) for i in range(rows)])


FIRST_TOKEN = Workload((32,), 1)
MAIN = {
    "greedy": Workload((32,), 128),
    "sampled": Workload((32,), 128, top_k=40),
    "ragged": Workload(_log_normal(32), 64, top_k=40),
    "score-long": Workload((1024,)),
    "score-short": Workload(_shuffled(list(range(64, 96)))),
}
WIDTH = {
    "long-prompt": Workload((900,), 64, top_k=40),
    "batch-4": Workload(_log_normal(4), 64, top_k=40),
    "batch-128": Workload(_log_normal(128), 64, top_k=40),
    "top-p": Workload((32,), 128, top_p=0.9),
    "ragged-top-p": Workload(_log_normal(32), 64, top_p=0.9),
    "ragged-greedy": Workload(_log_normal(32), 64),
}
WORKLOADS = MAIN | WIDTH
