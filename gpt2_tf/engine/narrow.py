"""The reduced-precision step for a few rows on a CPU: a float32 model's drafter, or a reduced model's own step."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from gpt2_tf import precision
from gpt2_tf.engine.steps import Steps
from gpt2_tf.model import Model
from gpt2_tf.pinned import Pinned

SMALLEST_MODEL = 20e6  # weights; a smaller model stays in the processor's cache and gains nothing
# A drafter takes seconds to make. It comes at the call after this many steps, so a one-off call never waits for it.
STEPS_BEFORE_A_CALL = 64
STEPS_WITHIN_A_CALL = 1024

_REDUCED_ROWS, _DRAFTER_ROWS = (4, 8, 32), (4,)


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


class NarrowStep:
    def __init__(self, pinned: Pinned) -> None:
        self.pinned, self.rows = pinned, max(pinned.sizes)
        self._steps = Steps(pinned)
        self._lock = threading.Lock()  # XLA would rearrange the matrices again for each concurrent step

    def decode(self, *inputs: Any) -> Sequence[tf.Tensor]:
        with self._lock:
            return self._steps.decode(*inputs)


class Narrow:
    """Makes a model's `drafter` or `own` step when it is due. Either may stay None."""

    def __init__(self, model: Model) -> None:
        self._model, self._lock, self._steps = model, threading.Lock(), 0
        self.drafter: NarrowStep | None = None
        self.own: NarrowStep | None = None
        hparams = model.hparams
        self._weights = (12 * hparams.n_layer * hparams.n_embd + hparams.n_vocab) * hparams.n_embd
        suited = self._weights >= SMALLEST_MODEL and not tf.config.get_visible_devices("GPU")
        self._drafter_pending = suited and model.precision == "float32" and model.drafts
        if suited and model.precision != "float32":
            pinned = Pinned(hparams, dict(model.weights), _REDUCED_ROWS)
            self.own = NarrowStep(pinned) if _allowance.take(pinned.matrix_bytes * len(_REDUCED_ROWS)) else None

    def begin_call(self) -> None:
        if (own := self.own) and not own.pinned.is_current():
            self.own = None
        self._make_drafter(STEPS_BEFORE_A_CALL)

    def begin_step(self, slots: int) -> None:
        if slots <= max(_DRAFTER_ROWS):
            self._steps += 1
            self._make_drafter(STEPS_WITHIN_A_CALL)

    def _make_drafter(self, after_steps: int) -> None:
        """Weights assigned later do not reach it, which costs only speed: every draft is checked."""
        with self._lock:
            if self._drafter_pending and self._steps >= after_steps:
                self._drafter_pending = False
                if _allowance.take(2 * self._weights):
                    weights = dict(precision.converted(dict(self._model.weights), "int8"))
                    self.drafter = NarrowStep(Pinned(self._model.hparams, weights, _DRAFTER_ROWS))
