"""A model's weights held as they are now, for steps on a CPU, where rearranging a matrix costs as much as using it."""

import numpy as np
import tensorflow as tf

from gpt2_tf.forward import Forward
from gpt2_tf.linear import Packed, Transposed
from gpt2_tf.precision import EMBEDDING
from gpt2_tf.stages import direct, graph


def packing_pays(precision: str) -> bool:
    """Whether `Packed` matrices beat `Transposed` ones, as measured with AVX-512 and with AVX2 alone."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
    return precision == "bfloat16" or not {"AVX512F", "X86_V4"}.isdisjoint(found)


def _is_matrix(name: str) -> bool:
    return name.endswith(("/w", "wte"))


def _address(value: tf.Tensor) -> int:
    return int(np.asarray(memoryview(value)).ctypes.data)


def _arranged(matrix: tf.Tensor, packs: bool) -> Packed | Transposed:
    if packs:
        return Packed(tf.reshape(matrix, [1, *matrix.shape[-2:]]))
    is_wte = matrix.shape.rank == 2  # which is [out, in] already
    return Transposed(matrix if is_wte else tf.transpose(tf.squeeze(matrix, axis=0)))


def matrix_bytes(model: Forward) -> int:
    return sum(x.shape.num_elements() * x.dtype.size for name, x in model.weights.items() if _is_matrix(name))


class Pinned(Forward):
    """One that `packs` leaves the copying to XLA, and must be compiled whole so that each matrix has its own matmul."""

    def __init__(self, model: Forward, packs: bool) -> None:
        held = {name: tf.convert_to_tensor(value) for name, value in model.weights.items()}
        super().__init__(
            model.hparams, {name: _arranged(x, packs) if _is_matrix(name) else x for name, x in held.items()}
        )
        self.weights.setdefault(EMBEDDING, held.get("model/wte"))
        self.packs = packs
        variables = {name: value for name, value in model.weights.items() if isinstance(value, tf.Variable)}
        self._read = direct(graph(lambda: [tf.bitcast(value, tf.uint8) for value in variables.values()]))
        self._held = [held[name] for name in variables]
        self._addresses = [_address(tf.bitcast(value, tf.uint8)) for value in self._held]

    def is_current(self) -> bool:
        """Whether no weight was assigned since. TensorFlow never writes to memory that is held, so one would move."""
        return list(map(_address, self._read())) == self._addresses
