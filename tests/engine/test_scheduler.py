import dataclasses
import random

import pytest

from gpt2_tf.engine.scheduler import Scheduler


@dataclasses.dataclass(eq=False)
class Fake:
    most_pages: int
    steps: int
    width: int = 1

    @property
    def finished(self):
        return self.steps == 0


def batches(jobs, max_rows, max_pages=10**6):
    scheduler = Scheduler(max_rows, max_pages)
    scheduler.waiting += jobs
    while scheduler.plan() or scheduler.running:
        yield list(scheduler.running)
        for job in scheduler.running:
            job.steps -= 1


def test_a_finished_row_is_replaced_at_once():
    a, b, c = Fake(5, 1), Fake(5, 3), Fake(5, 2)
    assert list(batches([a, b, c], max_rows=2)) == [[a, b], [b, c], [b, c]]


def test_a_job_beyond_the_limits_runs_alone():
    wide, small = Fake(100, 1, width=8), Fake(100, 1)
    assert list(batches([wide, small], max_rows=2, max_pages=64)) == [[wide], [small]]


def test_nothing_more_is_read_while_a_job_waits():
    scheduler = Scheduler(max_rows=1, max_pages=10**6)
    assert scheduler.wanted
    scheduler.waiting += [Fake(1, 1), Fake(1, 1)]
    scheduler.plan()
    assert not scheduler.wanted


@pytest.mark.parametrize("seed", range(20))
def test_every_job_finishes_within_the_limits(seed):
    rng = random.Random(seed)
    jobs = [Fake(rng.randint(1, 128), rng.randint(1, 120), rng.choice([1, 1, 1, 4])) for _ in range(60)]
    max_rows, max_pages = rng.randint(4, 64), rng.randint(128, 900)
    for running in batches(jobs, max_rows, max_pages):
        assert sum(job.width for job in running) <= max_rows
        assert sum(job.most_pages for job in running) <= max_pages
    assert all(job.finished for job in jobs)
