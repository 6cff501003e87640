"""Faster ways to take a step of few rows on a CPU. They take seconds and memory to set up, so they come in with use."""

import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from gpt2_tf import precision
from gpt2_tf.engine.steps import Steps
from gpt2_tf.model import Model
from gpt2_tf.pinned import Pinned

SMALLEST_MODEL = 20e6  # weights; a smaller model stays in the processor's cache and gains nothing
STEPS_BEFORE_A_CALL = 64  # after this many, the next call sets the gears up, so a one-off call never waits for them
STEPS_WITHIN_A_CALL = 1024

_FLOAT32_ROWS, _REDUCED_ROWS, _DRAFT_ROWS = (8,), (4, 8, 32), (4,)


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


class Gear:
    """A pinned model's decode step."""

    def __init__(self, pinned: Pinned) -> None:
        self.pinned, self.rows = pinned, max(pinned.sizes)
        self._steps = Steps(pinned)
        self._lock = threading.Lock()  # XLA would rearrange the matrices again for each concurrent step

    def decode(self, *inputs: Any) -> Sequence[tf.Tensor]:
        with self._lock:
            return self._steps.decode(*inputs)


class Engaged(NamedTuple):
    exact: Gear | None = None
    drafter: Gear | None = None  # an int8 copy of a float32 model; its guesses are checked, so it changes no answer


class Gears:
    def __init__(self, model: Model) -> None:
        self._model, self._lock = model, threading.Lock()
        self._sizes = _FLOAT32_ROWS if model.precision == "float32" else _REDUCED_ROWS
        self._weights = (
            12 * model.hparams.n_layer * model.hparams.n_embd**2 + model.hparams.n_vocab * model.hparams.n_embd
        )
        self._steps, self._engaged = 0, Engaged()
        self._pending = self._weights >= SMALLEST_MODEL and not tf.config.get_visible_devices("GPU")

    def for_call(self) -> None:
        with self._lock:
            if self._engaged.exact and not self._engaged.exact.pinned.is_current():
                self._engaged = Engaged()  # a model in training would need them made anew for each call
            # A reduced precision is chosen for speed, and costs little to rearrange.
            self._engage(STEPS_BEFORE_A_CALL if self._model.precision == "float32" else 0)

    def for_step(self, rows: int) -> Engaged:
        with self._lock:
            self._steps += rows <= max(self._sizes)
            return self._engage(STEPS_WITHIN_A_CALL)

    def _engage(self, after_steps: int) -> Engaged:
        if self._pending and self._steps >= after_steps:
            self._pending = False
            model = self._model
            pinned = Pinned(model.hparams, dict(model.weights), self._sizes)
            exact = Gear(pinned) if _allowance.take(pinned.matrix_bytes * len(self._sizes)) else None
            drafter = None
            if exact and model.precision == "float32" and model.drafts and _allowance.take(2 * self._weights):
                drafter = Gear(
                    Pinned(model.hparams, dict(precision.converted(dict(model.weights), "int8")), _DRAFT_ROWS)
                )
            self._engaged = Engaged(exact, drafter)
        return self._engaged
