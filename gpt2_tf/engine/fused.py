"""Decides when a model on a CPU gets faster steps: one executable each, with the matrices rearranged once.

Each takes seconds to make and holds a copy of the matrices, so it is made only for a size that has been in use.
"""

import collections
import os
import threading
from collections.abc import Callable, Sequence

from gpt2_tf import precision
from gpt2_tf.buckets import row_bucket
from gpt2_tf.engine import batch, store
from gpt2_tf.engine.steps import Drawn, Steps
from gpt2_tf.model import Model
from gpt2_tf.pinned import Pinned

SMALLEST_MODEL = 20e6  # weights; a smaller model stays in the processor's cache and gains nothing
LARGEST_COPY = 1.5e9  # bytes; past this, the gain is small beside the memory
# A step is made at the call after this many that could have used it, so a one-off call never waits for it.
STEPS_BEFORE_A_CALL = 64
STEPS_WITHIN_A_CALL = 1024

_SIZES = {"float32": (16, 32, 64), "bfloat16": (2, 16, 32, 64), "int8": (2, 8, 16, 32, 64)}  # tokens in a step
_DRAFTER_SIZES = (2, 4)
MOST_DRAFTING_ROWS = 4
# A step of up to this many tokens costs little more than a step of one.
_CHECKED_IN_STAGES, _CHECKED_FUSED = 8, 16


class _Allowance:
    """XLA never frees a rearranged matrix, so all the models of a process share a quarter of the machine's memory."""

    def __init__(self) -> None:
        self._left = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 4 if hasattr(os, "sysconf") else 0
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            granted = size <= self._left
            self._left -= size * granted
            return granted


_allowance = _Allowance()

Decode = Callable[[store.Handles, Sequence[batch.Query]], Drawn]


class _FusedSteps:
    """Those of one set of weights. Each is compiled when it is first used."""

    def __init__(self, pinned: Pinned, sizes: Sequence[int]) -> None:
        self.pinned, self._sizes = pinned, sizes
        self._allowed: dict[int | None, Decode] = {}
        self._lock = threading.Lock()  # XLA would rearrange the matrices again for each concurrent step

    def get(self, tokens: int) -> Decode | None:
        return self._allowed.get(self._size(tokens))

    def allow(self, tokens: int) -> None:
        size, copy_bytes = self._size(tokens), self.pinned.matrix_bytes
        if size and size not in self._allowed and copy_bytes <= LARGEST_COPY and _allowance.take(copy_bytes):
            steps = Steps(self.pinned, size)

            def decode(handles: store.Handles, queries: Sequence[batch.Query]) -> Drawn:
                with self._lock:
                    return steps.decode(handles, queries)

            self._allowed[size] = decode

    def _size(self, tokens: int) -> int | None:
        return next((size for size in self._sizes if size >= tokens), None)


class Fused:
    """A model's own fused steps, and those of the int8 copy that drafts for a float32 model."""

    def __init__(self, model: Model) -> None:
        self._model, self._lock = model, threading.Lock()
        self._own: _FusedSteps | None = None
        self._drafter: _FusedSteps | None = None
        self._steps: collections.Counter[int] = collections.Counter()  # by the bucket of their rows
        hparams = model.hparams
        self._weights = (12 * hparams.n_layer * hparams.n_embd + hparams.n_vocab) * hparams.n_embd
        self._may_grow = self._weights >= SMALLEST_MODEL and store.on_cpu()

    def own(self, tokens: int) -> Decode | None:
        lone_float32 = tokens == 1 and self._model.precision == "float32"  # its matmuls need no rearranging
        return own.get(tokens) if (own := self._own) and not lone_float32 else None

    def drafter(self, rows: int) -> Decode | None:
        return self._drafter.get(rows) if self._drafter else None

    def checked_at_once(self) -> int:
        return _CHECKED_FUSED if self.own(_CHECKED_FUSED) else _CHECKED_IN_STAGES

    def begin_call(self) -> None:
        self.follow_weights()
        for rows, steps in list(self._steps.items()):
            if steps >= STEPS_BEFORE_A_CALL:
                self._grow(rows)

    def begin_step(self, rows: int) -> None:
        bucket = row_bucket(rows)
        self._steps[bucket] += 1
        if self._steps[bucket] == STEPS_WITHIN_A_CALL:
            self._grow(bucket)

    def follow_weights(self) -> None:
        """Goes back to stages for good if a weight was assigned. The drafter may stay, as every draft is checked."""
        with self._lock:
            if self._own and not self._own.pinned.is_current():
                self._own, self._may_grow = None, False

    def _grow(self, rows: int) -> None:
        model = self._model
        drafts = model.drafts and rows <= MOST_DRAFTING_ROWS
        with self._lock:
            if not self._may_grow:
                return
            if drafts and model.precision == "float32":
                if not self._drafter and _allowance.take(self._weights):
                    weights = dict(precision.converted(dict(model.weights), "int8"))
                    self._drafter = _FusedSteps(Pinned(model.hparams, weights), _DRAFTER_SIZES)
                if self._drafter:
                    for fewer in range(1, rows + 1):
                        self._drafter.allow(fewer)
            self._own = self._own or _FusedSteps(Pinned(model.hparams, model.weights), _SIZES[model.precision])
            for tokens in range(rows, (_CHECKED_FUSED if drafts else rows) + 1):
                self._own.allow(tokens)
