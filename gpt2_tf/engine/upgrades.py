"""Decides when a model on a CPU gets fused steps and a drafter.

Each takes seconds to make, and most hold a rearranged copy of the matrices, so only sizes in steady use get one.
"""

import collections
import os
import threading

from gpt2_tf import precision
from gpt2_tf.buckets import row_bucket
from gpt2_tf.engine import store
from gpt2_tf.engine.fused import FusedStep
from gpt2_tf.forward import Forward
from gpt2_tf.model import Model
from gpt2_tf.pinned import Pinned, matrix_bytes, packing_pays

SMALLEST_MODEL = 20e6  # weights; a smaller model stays in the processor's cache and gains nothing
LARGEST_COPY = 2e9  # bytes; past this, the gain is small beside the memory
# A step is made at the call after this many that could have used it, so a one-off call never waits for it.
STEPS_BEFORE_A_CALL = 64
STEPS_WITHIN_A_CALL = 1024

MOST_DRAFTING_ROWS = 4
_MOST_DRAFTED = 12
# A step of up to this many tokens costs little more than a step of one.
_CHECKED_IN_STAGES, _CHECKED_FUSED = 8, 16
_SIZES = (1, 4, 8, 16, 32, 64)  # tokens in a step


class _Allowance:
    """XLA never frees a packed matrix, so all the models of a process share a quarter of the machine's memory."""

    def __init__(self) -> None:
        self._left = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 4 if hasattr(os, "sysconf") else 0
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            granted = size <= self._left
            self._left -= size * granted
            return granted


_allowance = _Allowance()


class _Fused:
    """The fused steps of one set of weights."""

    def __init__(self, model: Forward, precision: str) -> None:
        self._model, self._float32, self._packs = model, precision == "float32", packing_pays(precision)
        # In float32 these sizes take as long as the next one up.
        self._skipped = () if not self._float32 else (4, 8) if self._packs else (4,)
        self._steps: dict[int, FusedStep] = {}
        self._pinned: Pinned | None = None
        self._copy_bytes = matrix_bytes(model)

    def get(self, tokens: int) -> FusedStep | None:
        most = 1 if self._float32 and tokens == 1 else max(2 * tokens, _CHECKED_FUSED)  # a larger one would be slower
        return next((self._steps[size] for size in _SIZES if tokens <= size <= most and size in self._steps), None)

    def add(self, tokens: int) -> None:
        size = next((size for size in _SIZES if size >= tokens and size not in self._skipped), None)
        if size is None or size in self._steps:
            return
        if self._float32 and self._packs and size <= _CHECKED_FUSED:  # a copy would be too much for a single stream
            self._steps[size] = FusedStep(self._model, size)
        elif self._may_copy():
            self._pinned = self._pinned or Pinned(self._model, self._packs)
            if not self._float32:
                self._model = self._pinned  # which frees a drafter's matrices in their first layout
            self._steps[size] = FusedStep(self._pinned, size)

    def _may_copy(self) -> bool:
        """Transposed matrices serve every step, but XLA packs a copy for each."""
        has_one = self._pinned is not None and not self._packs
        return has_one or (self._copy_bytes <= LARGEST_COPY and _allowance.take(self._copy_bytes))

    def is_current(self) -> bool:
        return not self._pinned or self._pinned.is_current()


class Upgrades:
    """A model's own fused steps, and those of the int8 copy that drafts for a float32 model."""

    def __init__(self, model: Model) -> None:
        self._model, self._lock = model, threading.Lock()
        self._own = _Fused(model, model.precision)
        self._drafter: _Fused | None = None
        self._steps: collections.Counter[int] = collections.Counter()  # by the bucket of their rows
        hparams = model.hparams
        self._weights = (12 * hparams.n_layer * hparams.n_embd + hparams.n_vocab) * hparams.n_embd
        self._may_grow = self._weights >= SMALLEST_MODEL and store.on_cpu()

    def own(self, tokens: int) -> FusedStep | None:
        return self._own.get(tokens)

    def drafter(self, rows: int) -> FusedStep | None:
        return self._drafter.get(rows) if self._drafter else None

    def checked_at_once(self) -> int:
        return _CHECKED_FUSED if self.own(_CHECKED_FUSED) else _CHECKED_IN_STAGES

    def drafted_at_once(self) -> int:
        """Enough to fill the cheapest step that checks them, unless too many would then follow a wrong one."""
        step = self.own(_CHECKED_IN_STAGES)
        return min(step.size if step else _CHECKED_IN_STAGES, _MOST_DRAFTED + 1)

    def begin_call(self) -> None:
        self.follow_weights()
        for rows, steps in list(self._steps.items()):
            if steps >= STEPS_BEFORE_A_CALL:
                self._grow(rows)

    def count_steps(self, rows: int, steps: int) -> None:
        """A step that yields several tokens for a row counts as that many."""
        bucket = row_bucket(rows)
        self._steps[bucket] += steps
        if self._steps[bucket] >= STEPS_WITHIN_A_CALL:
            self._grow(bucket)

    def follow_weights(self) -> None:
        """Goes back to stages for good if a pinned weight was assigned. The drafter stays, as drafts are checked."""
        with self._lock:
            if not self._own.is_current():
                self._own, self._may_grow = _Fused(self._model, self._model.precision), False

    def _grow(self, rows: int) -> None:
        model = self._model
        drafts = model.drafts and rows <= MOST_DRAFTING_ROWS
        with self._lock:
            if not self._may_grow:
                return
            # The drafter comes first, so that the memory which making it leaves free is used again.
            if drafts and model.precision == "float32" and not self._drafter:
                self._drafter = self._new_drafter()
            (self._drafter if drafts and self._drafter else self._own).add(rows)
            if drafts:
                self._own.add(_CHECKED_IN_STAGES)
                self._own.add(_CHECKED_FUSED)

    def _new_drafter(self) -> _Fused | None:
        if self._weights > LARGEST_COPY or not _allowance.take(self._weights):
            return None
        weights = precision.converted(dict(self._model.weights), "int8")
        return _Fused(Forward(self._model.hparams, dict(weights)), "int8")
