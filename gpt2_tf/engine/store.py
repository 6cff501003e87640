"""The cache kept in variables, which XLA updates in place. Each call makes its own, so calls share nothing.

Graphs take the variables as bare handles: `tf.Variable` arguments would cost a millisecond of Python a step.
"""

from collections.abc import Sequence

import tensorflow as tf

from gpt2_tf import cache
from gpt2_tf.hparams import HParams

Handles = Sequence[tf.Tensor]  # keys, then values, for each layer


def new_store(hparams: HParams) -> list[tf.Variable]:
    empty = tf.zeros([0, hparams.n_head, 0, hparams.n_embd // hparams.n_head])
    return [tf.Variable(empty, shape=[None] * 4, trainable=False) for _ in range(2 * hparams.n_layer)]


def store_signature(hparams: HParams) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([], tf.resource)] * (2 * hparams.n_layer)


def attend_stored(
    handles: Handles, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, positions: tf.Tensor, heads: int
) -> tf.Tensor:
    """`cache.attend_cached` on one layer's two variables."""
    context, *arrays = cache.attend_cached(read(handles[0]), read(handles[1]), q, k, v, positions, heads)
    for handle, array in zip(handles, arrays, strict=True):
        assign(handle, array)
    return context


def read(handle: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32), [None] * 4)


def assign(handle: tf.Tensor, array: tf.Tensor) -> tf.Operation:
    return tf.raw_ops.AssignVariableOp(resource=handle, value=array)


def take_out(handle: tf.Tensor) -> tf.Tensor:
    """Reads a variable and empties it: without XLA, an op works in place only on an array that nothing else holds."""
    array = read(handle)
    with tf.control_dependencies([assign(handle, tf.zeros([0] * 4))]):
        return tf.identity(array)
