"""A model's weights held as they are now, for steps on a CPU, where rearranging a matrix costs as much as using it."""

import numpy as np
import tensorflow as tf

from gpt2_tf.forward import Forward
from gpt2_tf.linear import Packed, Weights
from gpt2_tf.stages import direct, graph


def _is_matrix(name: str) -> bool:
    return name.endswith(("/w", "wte"))


def _address(value: tf.Tensor) -> int:
    return int(np.asarray(memoryview(value)).ctypes.data)


def matrix_bytes(model: Forward) -> int:
    return sum(x.shape.num_elements() * x.dtype.size for name, x in model.weights.items() if _is_matrix(name))


class Pinned(Forward):
    """Copies nothing. Its pass must be compiled whole, so that each matrix has a matmul of its own."""

    def __init__(self, model: Forward) -> None:
        weights = model.weights
        super().__init__(model.hparams, {name: tf.convert_to_tensor(value) for name, value in weights.items()})
        self._matrices = {
            name: tf.reshape(value, [1, *value.shape[-2:]]) for name, value in self.weights.items() if _is_matrix(name)
        }
        self._read = direct(graph(lambda: [tf.bitcast(value, tf.uint8) for value in weights.values()]))
        self._addresses = [_address(tf.bitcast(value, tf.uint8)) for value in self.weights.values()]

    def is_current(self) -> bool:
        """Whether no weight was assigned since. TensorFlow never writes to memory that is held, so one would move."""
        return list(map(_address, self._read())) == self._addresses

    def _weights(self, layer: int | None, *parts: str) -> Weights:
        scope = "model/" if layer is None else f"model/h{layer}/"
        return {
            name: Packed(self._matrices[scope + name]) if _is_matrix(name) else value
            for name, value in super()._weights(layer, *parts).items()
        }
