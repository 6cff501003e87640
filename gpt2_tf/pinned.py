"""A reduced-precision pass for a few rows on a CPU, where rearranging a matrix costs as much as multiplying by it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from gpt2_tf.forward import Attend, Forward
from gpt2_tf.hparams import HParams
from gpt2_tf.linear import Packed, Weights
from gpt2_tf.stages import new_stage


def _address(value: tf.Tensor) -> int:
    return int(np.asarray(memoryview(tf.bitcast(value, tf.uint8))).ctypes.data)


class Pinned(Forward):
    """Holds the matrices as they are now, without copying them, and lets XLA rearrange each once.

    Steps are filled up to one of `sizes` rows, as each size in use costs one rearranged copy of all the matrices.
    """

    def __init__(self, hparams: HParams, weights: dict[str, Any], sizes: tuple[int, ...]) -> None:
        super().__init__(hparams, weights)
        self.sizes = sizes
        self._matrices = {name: tf.convert_to_tensor(value) for name, value in weights.items() if name.endswith("/w")}
        self._addresses = {name: _address(matrix) for name, matrix in self._matrices.items()}
        self._own_stage = functools.cache(new_stage)  # another model's matrices must never meet these executables

    @property
    def matrix_bytes(self) -> int:
        return sum(matrix.shape.num_elements() * matrix.dtype.size for matrix in self._matrices.values())

    def is_current(self) -> bool:
        """Whether no matrix was assigned since. TensorFlow never writes to memory that is held, so one would move."""
        return all(_address(tf.convert_to_tensor(self.weights[name])) == at for name, at in self._addresses.items())

    def hidden_states(self, x: tf.Tensor, attend: Attend, jit: bool) -> list[tf.Tensor]:
        rows = tf.shape(x)[0]
        filler = self._filler(rows)

        def attend_real(layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
            return tf.pad(attend(layer, q[:rows], k[:rows], v[:rows]), filler)

        return [state[:rows] for state in super().hidden_states(tf.pad(x, filler), attend_real, jit)]

    def logits(self, hidden: tf.Tensor, jit: bool) -> tf.Tensor:
        rows = tf.shape(hidden)[0]
        return super().logits(tf.pad(hidden, self._filler(rows)), jit)[:rows]

    def _filler(self, rows: tf.Tensor) -> tf.Tensor:
        size = tf.reduce_min(tf.where(self.sizes >= rows, self.sizes, max(self.sizes)))
        return tf.constant([[0, 1], [0, 0]]) * (size - rows)

    def _stage(self, function: Callable[..., Any], jit: bool) -> Callable[..., Any]:
        return self._own_stage(function, jit)

    def _weights(self, layer: int | None, *parts: str) -> Weights:
        scopes = ["model/"] if layer is None else [f"model/h{each}/" for each in range(self.hparams.n_layer)]
        return {
            name: Packed(tuple(self._matrices[scope + name] for scope in scopes), tf.constant(layer or 0))
            if scopes[0] + name in self._matrices
            else value
            for name, value in super()._weights(layer, *parts).items()
        }
