"""The cache kept in variables, which are updated in place. Each call makes its own, so calls share nothing."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from gpt2_tf import cache
from gpt2_tf.engine.scheduler import Shape
from gpt2_tf.hparams import HParams

# Keys, then values, for each layer. Graphs take bare handles, as `tf.Variable` arguments cost far more Python a step.
Handles = Sequence[tf.Tensor]
Cells = NDArray[np.int32]


class Store:
    def __init__(self, hparams: HParams) -> None:
        self._heads, self._head_width = hparams.n_head, hparams.n_embd // hparams.n_head
        self._arrays: list[tf.Variable] = [None] * (2 * hparams.n_layer)
        self.handles: Handles = []
        self.shape = Shape(0, 0)

    def resize(self, shape: Shape, sources: Cells, targets: Cells) -> None:
        """Replaces each array, one at a time so that memory never holds two caches, and carries some cells over."""
        self.handles = []
        taken, put = self._indices(sources), self._indices(targets)
        for number, old in enumerate(self._arrays):
            new = tf.Variable(tf.zeros([shape.slots, self._heads, shape.length, self._head_width]), trainable=False)
            if len(sources):
                new.scatter_nd_update(put, old.gather_nd(taken))
            self._arrays[number] = new
        self.handles, self.shape = [array.handle for array in self._arrays], shape

    def fill(self, vectors: Sequence[tf.Tensor], picked: NDArray[np.int32], cells: Cells) -> None:
        """Writes the `picked` tokens of a prefill to `cells`."""
        put, rows = self._indices(cells), tf.constant(picked)
        for array, vector in zip(self._arrays, vectors, strict=True):
            array.scatter_nd_update(put, tf.reshape(tf.gather(vector, rows), [-1, self._heads, self._head_width]))

    def copy(self, sources: Cells, targets: Cells) -> None:
        taken, put = self._indices(sources), self._indices(targets)
        for array in self._arrays:
            array.scatter_nd_update(put, array.gather_nd(taken))

    def _indices(self, cells: Cells) -> tf.Tensor:
        return cache.cell_indices(tf.constant(cells), self._heads)


def attend_stored(
    handles: Handles, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, positions: tf.Tensor, heads: int
) -> tf.Tensor:
    """`cache.attend_cached` on one layer's two variables."""
    keys, values = (tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=h, dtype=q.dtype), [None] * 4) for h in handles)
    context, *arrays = cache.attend_cached(keys, values, q, k, v, positions, heads)
    for handle, array in zip(handles, arrays, strict=True):
        tf.raw_ops.AssignVariableOp(resource=handle, value=array)
    return context
