"""The loop that runs jobs: plan, seat, decode, hand out the tokens."""

import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np

from gpt2_tf.engine import batch, drafts, store
from gpt2_tf.engine.beams import BeamSearch
from gpt2_tf.engine.fused import MOST_STEPS, FusedStep
from gpt2_tf.engine.jobs import Job, Row, Sample
from gpt2_tf.engine.scheduler import Scheduler
from gpt2_tf.engine.seats import Seats
from gpt2_tf.engine.steps import Drawn, Steps
from gpt2_tf.engine.upgrades import MOST_DRAFTING_ROWS, Upgrades
from gpt2_tf.model import Model, check_finite
from gpt2_tf.options import BATCH_SIZES

DEFAULT_BATCH_SIZE = 64
IDLE_SECONDS = 0.005


def run(model: Model, jobs: Iterable[Job | None], batch_size: int | None = None) -> Iterator[None]:
    """Advances `jobs`, which it reads lazily, and yields after each step. A None says that no job is ready yet."""
    max_rows = DEFAULT_BATCH_SIZE if batch_size is None else BATCH_SIZES.checked("batch_size", batch_size)
    scheduler: Scheduler[Job] = Scheduler(max_rows, store.most_pages(model.hparams))
    return _Loop(model, scheduler).run(iter(jobs))


def follow_weights(model: Model) -> None:
    """To be called between steps whenever the user's code has run, as it may have assigned a weight."""
    model.derived(Upgrades).follow_weights()


class _Loop:
    def __init__(self, model: Model, scheduler: Scheduler[Job]) -> None:
        self._hparams, self._scheduler = model.hparams, scheduler
        self._is_reduced = model.precision != "float32"
        self._steps = model.derived(Steps)
        self._seats = Seats(self._steps, model.hparams)
        self._upgrades, self._drafts = model.derived(Upgrades), model.drafts

    def run(self, jobs: Iterator[Job | None]) -> Iterator[None]:
        scheduler, more = self._scheduler, True
        self._upgrades.begin_call()
        while more or scheduler.running:
            starved = False
            if more and (wanted := scheduler.wanted):
                read = 0
                for job in itertools.islice(jobs, wanted):
                    if starved := job is None:
                        break
                    read += 1
                    scheduler.waiting += [job] if job and not job.finished else []
                more = starved or read == wanted
            scheduler.plan()
            if scheduler.running:
                self._step(scheduler.running)
            elif starved:
                time.sleep(IDLE_SECONDS)
            yield

    def _step(self, jobs: list[Job]) -> None:
        rows = [row for job in jobs for row in job.rows]
        samples = [job for job in jobs if isinstance(job, Sample)]
        self._seats.seat(rows)
        self._give_keys([row for row in rows if row.noise_key is None])
        only_samples = len(samples) == len(jobs)
        most_drafts = 0
        if self._drafts and only_samples and len(rows) <= MOST_DRAFTING_ROWS:
            most_drafts = self._upgrades.checked_at_once() // len(rows) - 1
        count = min(MOST_STEPS, *(job.steps_worth_taking for job in samples)) if only_samples else 1
        self._seats.make_room(rows, max(most_drafts, count - 1))
        if most_drafts:
            self._propose(samples, most_drafts)
            has_drafts = any(row.drafts for row in rows)
            count = 1 if has_drafts else min(count, *(job.lookup.patience for job in samples))

        queries: list[batch.Query] = []
        places: dict[Row, slice] = {}
        for row in sorted(rows, key=lambda row: row.position):
            places[row] = slice(len(queries), len(queries) + 1 + len(row.drafts))
            queries += [batch.Query(row, row.position + ahead) for ahead in range(1 + len(row.drafts))]
        fused, handles = self._usable(self._upgrades.own(len(queries))), self._seats.store.handles
        drawn = fused.decode(handles, queries, count) if fused else self._steps.decode(handles, queries)
        check_finite(drawn.logprobs)
        length = len(rows[0].ids)
        for job in samples:
            own = np.s_[:, places[job.row]]
            job.advance(drawn.tokens[own].ravel().tolist(), drawn.logprobs[own].ravel().tolist())
        if not only_samples:
            self._advance_beams([job for job in jobs if isinstance(job, BeamSearch)], drawn, places)
        self._upgrades.count_steps(len(rows), max(1, len(rows[0].ids) - length))

    def _usable(self, step: FusedStep | None) -> FusedStep | None:
        """A cache that had to grow has another shape, for which XLA would copy the matrices again."""
        return step if self._seats.store.is_usual else None

    def _propose(self, samples: list[Sample], most: int) -> None:
        drafter = self._usable(self._upgrades.drafter(len(samples)))
        has_fast_steps = drafter or (self._is_reduced and self._upgrades.own(len(samples)))
        least_chance = drafts.WORTH_FUSED_STEPS if has_fast_steps else drafts.WORTH_A_STEP
        drafts.propose(
            samples, most, drafter, self._upgrades.drafted_at_once() - 1, least_chance, self._seats.store.handles
        )

    def _advance_beams(self, searches: list[BeamSearch], drawn: Drawn, places: dict[Row, slice]) -> None:
        count = np.int32(min(2 * max(search.width for search in searches), self._hparams.n_vocab))
        best = [x.numpy() for x in self._steps.best_next(drawn.logits, drawn.draws, count)]
        for search in searches:
            own = [places[row].start for row in search.rows]
            search.advance(*(x[own, : 2 * search.width] for x in best))

    def _give_keys(self, rows: list[Row]) -> None:
        if rows:
            seeds = np.array([row.seed for row in rows], np.int64)
            keys = self._steps.row_keys(seeds, *batch.padded([row.ids for row in rows]))
            for row, key in zip(rows, keys.numpy().tolist(), strict=True):
                row.noise_key = key
