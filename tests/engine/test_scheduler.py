import dataclasses
import random

import pytest

from gpt2_tf.engine.scheduler import MAX_SPREAD, Scheduler


@dataclasses.dataclass(eq=False)
class Fake:
    length: int
    steps: int
    width: int = 1

    @property
    def final_length(self):
        return self.length + self.steps - 1

    @property
    def finished(self):
        return self.steps == 0


def batches(jobs, max_rows, max_cells=10**6):
    scheduler = Scheduler(max_rows, max_cells, window=1024)
    scheduler.waiting += jobs
    while scheduler.plan() or scheduler.running:
        yield list(scheduler.running), scheduler.shape
        for job in scheduler.running:
            job.length, job.steps = job.length + 1, job.steps - 1


def test_a_finished_row_is_replaced_at_once():
    a, b, c = Fake(5, 1), Fake(5, 3), Fake(5, 2)
    assert [running for running, _ in batches([a, b, c], max_rows=2)] == [[a, b], [b, c], [b, c]]


@pytest.mark.parametrize("place", [0, 15, 31])
def test_a_long_prompt_runs_apart_from_short_ones(place):
    jobs = [Fake(20, 8) for _ in range(31)]
    jobs.insert(place, Fake(900, 8))
    assert {shape for _, shape in batches(jobs, max_rows=64)} == {(32, 64), (1, 1024)}


def test_a_job_beyond_the_limits_runs_alone():
    wide, small = Fake(100, 1, width=8), Fake(100, 1)
    assert [running for running, _ in batches([wide, small], max_rows=2, max_cells=64)] == [[wide], [small]]


def test_nothing_more_is_read_while_a_job_waits():
    scheduler = Scheduler(max_rows=1, max_cells=10**6, window=1024)
    assert scheduler.wanted
    scheduler.waiting += [Fake(1, 1), Fake(1, 1)]
    scheduler.plan()
    assert not scheduler.wanted


@pytest.mark.parametrize("seed", range(20))
def test_every_job_finishes_within_the_limits(seed):
    rng = random.Random(seed)
    jobs = [Fake(rng.randint(1, 900), rng.randint(1, 120), rng.choice([1, 1, 1, 4])) for _ in range(60)]
    max_rows, max_cells = rng.randint(4, 64), rng.randint(4096, 30_000)
    for running, (slots, length) in batches(jobs, max_rows, max_cells):
        rows, lengths = sum(job.width for job in running), [job.length for job in running]
        assert rows <= min(max_rows, slots)
        assert slots < 2 * rows
        assert max(lengths) <= min(length, min(lengths) + MAX_SPREAD)
        assert slots * length <= max_cells
    assert all(job.finished for job in jobs)
