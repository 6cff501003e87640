"""The loop that runs jobs: plan, seat, decode, hand out the tokens."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from gpt2_tf.engine.beams import BeamSearch
from gpt2_tf.engine.jobs import Job, Row, Sample
from gpt2_tf.engine.scheduler import Scheduler
from gpt2_tf.engine.slots import Slots
from gpt2_tf.engine.steps import Steps
from gpt2_tf.model import Model, check_finite
from gpt2_tf.options import BATCH_SIZES, Options
from gpt2_tf.sampling import Sampling

CACHE_BYTES = 2 * 2**30
DEFAULT_BATCH_SIZE = 64
IDLE_SECONDS = 0.005

Padded = tuple[NDArray[np.int32], NDArray[np.int32]]  # ids [rows, longest] and lengths

_EMPTY_SLOT = Row([0], Options(temperature=0), seed=0, noise_key=0)


def run(model: Model, jobs: Iterable[Job | None], batch_size: int | None = None) -> Iterator[None]:
    """Advances `jobs`, which it reads lazily, and yields after each step. A None says that no job is ready yet."""
    hparams = model.hparams
    max_rows = DEFAULT_BATCH_SIZE if batch_size is None else BATCH_SIZES.checked("batch_size", batch_size)
    cell_bytes = 2 * hparams.n_layer * hparams.n_embd * 4
    scheduler: Scheduler[Job] = Scheduler(max_rows, CACHE_BYTES // cell_bytes, hparams.n_ctx)
    return _Loop(model, scheduler).run(iter(jobs))


def _padded(sequences: Sequence[Sequence[int]]) -> Padded:
    lengths = np.array([len(sequence) for sequence in sequences], np.int32)
    array = np.zeros((len(sequences), lengths.max()), np.int32)
    for row, sequence in zip(array, sequences, strict=True):
        row[: len(sequence)] = sequence
    return array, lengths


class _Loop:
    def __init__(self, model: Model, scheduler: Scheduler[Job]) -> None:
        self._hparams, self._scheduler = model.hparams, scheduler
        self._steps = model.derived(Steps)
        self._slots = Slots(self._steps, model.hparams)

    def run(self, jobs: Iterator[Job | None]) -> Iterator[None]:
        scheduler, more = self._scheduler, True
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

        by_slot = {row.slot: row for row in rows}
        seated = [by_slot.get(slot, _EMPTY_SLOT) for slot in range(self._slots.shape.slots)]
        options = Sampling._make(
            np.array([getattr(row.options, name) for row in seated], np.float32 if kind is float else np.int32)
            for name, kind in ((name, Options.__annotations__[name]) for name in Sampling._fields)
        )
        history = _padded([row.ids if row.options.penalises else () for row in seated])
        tokens, logprobs, logits = self._steps.decode(
            self._slots.handles,
            np.array([row.ids[-1:] for row in seated], np.int32),
            np.array([[row.position] for row in seated], np.int32),
            options,
            np.array([row.noise_key for row in seated], np.int64),
            np.array([len(row.logprobs) for row in seated], np.int32),
            *history,
        )
        tokens, logprobs = tokens.numpy(), logprobs.numpy()
        check_finite(logprobs)
        for job in jobs:
            if isinstance(job, Sample):
                job.add(int(tokens[job.row.slot]), float(logprobs[job.row.slot]))
        if searches := [job for job in jobs if isinstance(job, BeamSearch)]:
            self._advance_beams(searches, logits, options, history)

    def _advance_beams(self, searches: list[BeamSearch], logits: tf.Tensor, options: Sampling, history: Padded) -> None:
        count = min(2 * max(search.width for search in searches), self._hparams.n_vocab)
        best = [x.numpy() for x in self._steps.best_next(logits, options, *history, np.int32(count))]
        copies = []
        for search in searches:
            slots = [row.slot for row in search.rows]
            copies += search.advance(*(x[slots, : 2 * search.width] for x in best))
        self._slots.copy(copies)

    def _give_keys(self, rows: list[Row]) -> None:
        if rows:
            seeds = np.array([row.seed for row in rows], np.int64)
            keys = self._steps.row_keys(seeds, *_padded([row.ids for row in rows]))
            for row, key in zip(rows, keys.numpy().tolist(), strict=True):
                row.noise_key = key
