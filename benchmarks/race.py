"""Runs contestants in turn on the same jobs, and keeps what happened."""

import collections
import contextlib
import dataclasses
import sys
import time
from collections.abc import Iterator

from benchmarks import limits
from benchmarks.contestants import BASELINE, CONTESTANTS
from benchmarks.contestants.base import Setup
from benchmarks.corpus import Corpus
from benchmarks.turns import Turn, take_turn, write_export
from benchmarks.worker import Worker, WorkerError
from benchmarks.workloads import FIRST_TOKEN, WORKLOADS, Job

FIRST_TOKEN_CALLS = 3
SHORT_WARM_UP_TOKENS = 4
SLOW_TURN_SECONDS = 4


@dataclasses.dataclass
class Record:
    """One contestant's results. Lists are in the order of the rounds."""

    start_up_seconds: float | None = None
    warm_up_seconds: float = 0
    first_token_seconds: list[float] = dataclasses.field(default_factory=list)
    turns: dict[str, list[Turn]] = dataclasses.field(default_factory=lambda: collections.defaultdict(list))
    peak_bytes: int = 0
    limits: "list[limits.Limits]" = dataclasses.field(default_factory=list)
    failure: str = ""


@dataclasses.dataclass(frozen=True)
class Round:
    first_tokens: list[Job]
    jobs: dict[str, list[Job]]  # by workload

    @classmethod
    def drawn(cls, corpus: Corpus, workloads: list[str], streams: int, seed: int) -> "Round":
        calls = {name: streams if WORKLOADS[name].is_one_stream else 1 for name in workloads}
        return cls(
            [FIRST_TOKEN.job(corpus, seed) for _ in range(FIRST_TOKEN_CALLS)],
            {name: [WORKLOADS[name].job(corpus, seed) for _ in range(count)] for name, count in calls.items()},
        )


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Race:
    """Contestants that are alive together. Only the one whose turn it is runs."""

    def __init__(self, setups: dict[str, Setup], memory_bytes: float, drop_slow: bool) -> None:
        self._setups, self._memory_bytes, self._drop_slow = setups, memory_bytes, drop_slow
        self._workers: dict[str, Worker] = {}
        self.records = {name: Record() for name in setups}

    def run(self, warm_ups: list[Round], rounds: list[Round], threads: int) -> None:
        try:
            for name in self._setups:
                with self._may_fail(name):
                    self._start(name, warm_ups)
            with contextlib.closing(Worker()) as meter:
                for number, work in enumerate(rounds):
                    measured = meter.call(limits.measure, threads)
                    for record in self.records.values():
                        record.limits.append(measured)
                    self._play(number, work)
        finally:
            for worker in self._workers.values():
                worker.close()

    def _start(self, name: str, warm_ups: list[Round]) -> None:
        contestant, record = CONTESTANTS[name], self.records[name]
        if contestant.module == "export":
            with contextlib.closing(Worker()) as exporter:
                exporter.call(write_export, self._setups[name])
        start = time.perf_counter()
        self._workers[name] = Worker()
        self._turn(name, warm_ups[0].first_tokens[:1])
        record.start_up_seconds = time.perf_counter() - start
        for work in warm_ups:
            for workload, jobs in work.jobs.items():
                if contestant.enters(WORKLOADS[workload]):
                    self._turn(name, jobs if contestant.needs_full_warm_up else [_shortened(jobs[0])])
        record.warm_up_seconds = time.perf_counter() - start - record.start_up_seconds
        alive = sum(worker.resident_bytes() for worker in self._workers.values())
        say(f"{name}: warm after {time.perf_counter() - start:.0f} s; {alive / 1e9:.1f} GB in use by all")
        if alive > self._memory_bytes:
            raise WorkerError(f"with it the contestants take {alive / 1e9:.1f} GB; choose fewer, or raise --memory")

    def _play(self, number: int, work: Round) -> None:
        for name in self._order(number):
            with self._may_fail(name):
                self.records[name].first_token_seconds += [self._turn(name, [job]).seconds for job in work.first_tokens]
        for workload, jobs in work.jobs.items():
            for name in self._order(number):
                if CONTESTANTS[name].enters(WORKLOADS[workload]) and not (number and self._sits_out(name, workload)):
                    with self._may_fail(name):
                        turn = self._turn(name, jobs)
                        self.records[name].turns[workload].append(turn)
                        say(f"round {number + 1}, {workload}, {name}: {turn.tokens_a_second:,.0f} tokens a second")

    def _order(self, number: int) -> list[str]:
        return list(self._workers)[:: -1 if number % 2 else 1]

    def _sits_out(self, name: str, workload: str) -> bool:
        """A peer whose first turn was long, and under half as fast as another peer's, decides no ratio."""
        if not self._drop_slow or CONTESTANTS[name].is_ours or name == BASELINE:
            return False
        firsts = {peer: self.records[peer].turns.get(workload) for peer in self._workers}
        seconds = {peer: turns[0].seconds for peer, turns in firsts.items() if turns}
        steady = [peer for peer in seconds if not CONTESTANTS[peer].is_ours and CONTESTANTS[peer].variant != "lookup"]
        return name in steady and seconds[name] > max(SLOW_TURN_SECONDS, 2 * min(seconds[peer] for peer in steady))

    def _turn(self, name: str, jobs: list[Job]) -> Turn:
        turns = [self._workers[name].call(take_turn, CONTESTANTS[name].module, self._setups[name], job) for job in jobs]
        self.records[name].peak_bytes = peak = turns[-1].peak_bytes
        return Turn(sum(turn.seconds for turn in turns), [row for turn in turns for row in turn.outputs], peak)

    @contextlib.contextmanager
    def _may_fail(self, name: str) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            say(f"{name} is out: {error}")
            self.records[name].failure = str(error).partition("\n")[0]
            if name in self._workers:
                self._workers.pop(name).close()


def _shortened(job: Job) -> Job:
    """Enough to touch every weight and buffer of a library that compiles nothing."""
    if job.new_tokens:
        rows = [row if row is max(job.rows, key=len) else row[:2] for row in job.rows]
        return dataclasses.replace(job, rows=rows, new_tokens=SHORT_WARM_UP_TOKENS)
    return dataclasses.replace(job, rows=job.rows[:8])
