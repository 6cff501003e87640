"""Keys and values of earlier tokens: for each layer two arrays of [slots, heads, length, head width].

A row of a batch owns a slot. A cell is a (slot, position) pair. These functions take and return tensors; whoever
calls them decides where the arrays live.
"""

import tensorflow as tf

from gpt2_tf.hparams import HParams
from t2t_attention.common_attention import MASKED, combine_heads, dot_product_attention, split_heads


def cells_within(budget_bytes: int, hparams: HParams) -> int:
    """How many tokens' keys and values fit."""
    return budget_bytes // (2 * hparams.n_layer * hparams.n_embd * 4)


def cell_indices(cells: tf.Tensor, heads: int) -> tf.Tensor:
    """[cells, 2] -> [cells, heads, 3], for scattering or gathering [cells, heads, head width]."""
    shape = [tf.shape(cells)[0], heads]
    return tf.stack([tf.broadcast_to(x, shape) for x in (cells[:, :1], tf.range(heads), cells[:, 1:])], axis=-1)


def write(array: tf.Tensor, cells: tf.Tensor, vectors: tf.Tensor, heads: int) -> tf.Tensor:
    """`array` with `vectors` [cells, width] at `cells`."""
    updates = tf.reshape(vectors, [tf.shape(cells)[0], heads, tf.shape(array)[3]])
    return tf.tensor_scatter_nd_update(array, cell_indices(cells, heads), updates)


def attend_cached(
    keys: tf.Tensor, values: tf.Tensor, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, positions: tf.Tensor, heads: int
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Writes `k` and `v` at `positions` [slots, queries] and attends up to there; returns context, keys, values.

    `q`, `k`, `v` and the context are [slots * queries, width].
    """
    slots, queries = tf.unstack(tf.shape(positions))
    cells = tf.stack([tf.range(slots * queries) // queries, tf.reshape(positions, [-1])], axis=1)
    keys, values = write(keys, cells, k, heads), write(values, cells, v, heads)
    visible = tf.range(tf.shape(keys)[2]) <= positions[:, None, :, None]  # [slots, 1, queries, keys]
    by_head = split_heads(tf.reshape(q, [slots, queries, tf.shape(q)[1]]), heads)
    context = dot_product_attention(by_head, keys, values, tf.where(visible, 0.0, MASKED))
    return tf.reshape(combine_heads(context), tf.shape(q)), keys, values
