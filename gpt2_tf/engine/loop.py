"""The loop that runs jobs: plan, seat, decode, hand out the tokens."""

import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from gpt2_tf.cache import cells_within
from gpt2_tf.engine import batch, drafts
from gpt2_tf.engine.beams import BeamSearch
from gpt2_tf.engine.jobs import Job, Row, Sample
from gpt2_tf.engine.narrow import Narrow
from gpt2_tf.engine.scheduler import Scheduler
from gpt2_tf.engine.slots import Slots
from gpt2_tf.engine.steps import Steps
from gpt2_tf.model import Model, check_finite
from gpt2_tf.options import BATCH_SIZES

CACHE_BYTES = 2 * 2**30
DEFAULT_BATCH_SIZE = 64
IDLE_SECONDS = 0.005


def run(model: Model, jobs: Iterable[Job | None], batch_size: int | None = None) -> Iterator[None]:
    """Advances `jobs`, which it reads lazily, and yields after each step. A None says that no job is ready yet."""
    hparams = model.hparams
    max_rows = DEFAULT_BATCH_SIZE if batch_size is None else BATCH_SIZES.checked("batch_size", batch_size)
    scheduler: Scheduler[Job] = Scheduler(max_rows, cells_within(CACHE_BYTES, hparams), hparams.n_ctx)
    return _Loop(model, scheduler).run(iter(jobs))


class _Loop:
    def __init__(self, model: Model, scheduler: Scheduler[Job]) -> None:
        self._hparams, self._scheduler = model.hparams, scheduler
        self._steps = model.derived(Steps)
        self._slots = Slots(self._steps, model.hparams)
        self._narrow, self._drafts = model.derived(Narrow), model.drafts

    def run(self, jobs: Iterator[Job | None]) -> Iterator[None]:
        scheduler, more = self._scheduler, True
        self._narrow.begin_call()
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
        self._slots.seat(rows, self._scheduler.shape)
        self._give_keys([row for row in rows if row.noise_key is None])

        slots, length = self._slots.store.shape
        seated, handles = batch.by_slot(rows, slots), self._slots.store.handles
        samples = [job for job in jobs if isinstance(job, Sample)]
        searches = [job for job in jobs if isinstance(job, BeamSearch)]
        self._narrow.begin_step(slots)
        own, drafter = self._narrow.own, self._narrow.drafter
        queries = drafts.propose(samples, seated, length, drafter, handles) if self._drafts and not searches else 1
        inputs = batch.inputs(seated, range(queries))
        decode = own.decode if own and slots * queries <= own.rows else self._steps.decode
        drawn, logprobs, logits = decode(handles, *inputs)
        drawn, logprobs = (x.numpy().reshape(slots, queries) for x in (drawn, logprobs))
        check_finite(logprobs)
        for job in samples:
            job.advance(drawn[job.row.slot].tolist(), logprobs[job.row.slot].tolist())
        if searches:
            self._advance_beams(searches, logits, inputs)

    def _advance_beams(self, searches: list[BeamSearch], logits: tf.Tensor, inputs: batch.Inputs) -> None:
        count = np.int32(min(2 * max(search.width for search in searches), self._hparams.n_vocab))
        best = [x.numpy() for x in self._steps.best_next(logits, inputs.options, inputs.history, inputs.lengths, count)]
        copies = []
        for search in searches:
            slots = [row.slot for row in search.rows]
            copies += search.advance(*(x[slots, : 2 * search.width] for x in best))
        self._slots.copy(copies)

    def _give_keys(self, rows: list[Row]) -> None:
        if rows:
            seeds = np.array([row.seed for row in rows], np.int64)
            keys = self._steps.row_keys(seeds, *batch.padded([row.ids for row in rows]))
            for row, key in zip(rows, keys.numpy().tolist(), strict=True):
                row.noise_key = key
