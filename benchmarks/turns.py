"""What runs inside a contestant's process."""

import dataclasses
import functools
import importlib
import time

from benchmarks.contestants.base import BaseRunner, Setup
from benchmarks.worker import peak_bytes
from benchmarks.workloads import Job


@dataclasses.dataclass(frozen=True)
class Turn:
    seconds: float
    outputs: list[list[float]]  # ids or log-probabilities, for each row
    peak_bytes: int  # of the process so far

    @property
    def tokens_a_second(self) -> float:
        return sum(map(len, self.outputs)) / self.seconds


@functools.cache
def _runner(module: str, setup: Setup) -> BaseRunner:
    runner: BaseRunner = importlib.import_module(f"benchmarks.contestants.{module}").Runner(setup)
    return runner


def take_turn(module: str, setup: Setup, job: Job) -> Turn:
    runner = _runner(module, setup)
    start = time.perf_counter()
    outputs = runner.run(job)
    seconds = time.perf_counter() - start
    lengths = [len(row) for row in outputs]
    may_end_early = module == "export" and job.new_tokens > 0
    if lengths != job.lengths_due and not may_end_early:
        raise RuntimeError(f"it returned rows of {lengths} tokens instead of {job.lengths_due}")
    return Turn(seconds, [list(row) for row in outputs], peak_bytes())


def write_export(setup: Setup) -> None:
    from benchmarks.contestants import export

    export.write(setup)
