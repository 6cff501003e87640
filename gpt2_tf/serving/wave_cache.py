"""The keys and values of a wave, as loop tensors: a request shares them with no other, and frees them when it ends.

The arrays are [rows, heads, columns, head width]. All rows end at the same column, so that a step writes one slice.
A scatter would copy the whole array. A slice is updated in place, and only when nothing else holds the array.
"""

from typing import NamedTuple, Self

import tensorflow as tf

from gpt2_tf.forward import Attend
from gpt2_tf.hparams import HParams
from gpt2_tf.stages import stage
from t2t_attention.common_attention import MASKED, combine_heads, dot_product_attention, split_heads


class WaveCache(NamedTuple):
    arrays: list[tf.Tensor]  # keys, then values, for each layer
    used: tf.Tensor  # columns

    @classmethod
    def blank(cls, hparams: HParams, rows: tf.Tensor, used: tf.Tensor) -> Self:
        shape = [rows, hparams.n_head, used, hparams.n_embd // hparams.n_head]
        return cls([tf.zeros(shape)] * (2 * hparams.n_layer), used)

    def filled(self, cells: tf.Tensor, lengths: tf.Tensor, vectors: list[tf.Tensor], heads: int) -> Self:
        """With a prefill's `vectors` at the (row, position) `cells` of rows that will hold `lengths` tokens."""
        rows, positions = tf.unstack(cells, axis=1)
        columns = positions + self.used - tf.gather(lengths, rows)
        axes = (rows[:, None], tf.range(heads), columns[:, None])
        places = tf.stack([tf.broadcast_to(axis, [tf.size(rows), heads]) for axis in axes], axis=-1)
        arrays = [
            tf.tensor_scatter_nd_update(array, places, split_heads(new[: tf.size(rows), None], heads)[:, :, 0])
            for array, new in zip(self.arrays, vectors, strict=True)
        ]
        return self._replace(arrays=arrays)

    def resized(self, rows: tf.Tensor, kept: tf.Tensor, room: tf.Tensor) -> Self:
        """The last `kept` columns of `rows`, in arrays of `room` columns."""
        arrays: list[tf.Tensor] = []
        for array in self.arrays:
            with tf.control_dependencies(arrays[-1:]):  # one at a time, so that memory never holds two caches
                recent = tf.gather(array, rows)[:, :, self.used - kept : self.used]
                arrays.append(tf.pad(recent, [[0, 0], [0, 0], [0, room - kept], [0, 0]]))
        return self._replace(arrays=arrays, used=kept)

    def step(self, positions: tf.Tensor, heads: int, jit: bool) -> tuple[Attend, Self]:
        """Attention for one new token a row, and the cache that it fills as the layers call it."""
        after = self._replace(arrays=[], used=self.used + 1)
        columns = tf.range(tf.shape(self.arrays[0])[2])
        visible = (self.used - positions[:, None] <= columns) & (columns <= self.used)
        bias = tf.where(visible, 0.0, MASKED)[:, None, None]
        column = {"begin": [0, 0, self.used], "end": [0, 0, after.used], "strides": [1, 1, 1], "end_mask": 0b011}

        def attend(layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
            # Written outside the stage, as XLA updates only variables in place.
            for array, new in zip(self.arrays[2 * layer : 2 * layer + 2], (k, v), strict=True):
                value = split_heads(new[:, None], heads)
                after.arrays.append(tf.raw_ops.TensorStridedSliceUpdate(input=array, value=value, **column))
            return stage(_attend, jit)(q, after.arrays[-2], after.arrays[-1], bias, heads)

        return attend, after


def _attend(q: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, bias: tf.Tensor, heads: int) -> tf.Tensor:
    return combine_heads(dot_product_attention(split_heads(q[:, None], heads), keys, values, bias))[:, 0]
