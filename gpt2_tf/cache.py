"""Keys and values of earlier tokens, in pages of PAGE positions that any row may use and rows may share.

Each layer has keys of [pages, head width, heads, PAGE] and values of [pages, PAGE, heads, head width]. Both products
of attention then sum over the second axis and run along contiguous memory. These functions take and return tensors;
whoever calls them decides where the arrays live.
"""

import math
from typing import NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2

from gpt2_tf.hparams import HParams
from gpt2_tf.reductions import combiner, fused_sums

PAGE = 32
_TERMS = 16  # XLA:CPU unrolls a sum of this many terms, and then vectorises the loop around it


class Stride(NamedTuple):
    """How much one round of attention's loop takes on."""

    tokens: int  # each of them reads as many pages as the longest needs
    pages: int


def cells_within(budget_bytes: int, hparams: HParams) -> int:
    """How many tokens' keys and values fit."""
    return budget_bytes // (2 * hparams.n_layer * hparams.n_embd * 4)


def pages_for(positions: int) -> int:
    return -(-positions // PAGE)


def page_shapes(hparams: HParams) -> tuple[list[int], list[int]]:
    """Of one page of a layer's keys, and of its values."""
    heads, head_width = hparams.n_head, hparams.n_embd // hparams.n_head
    return [head_width, heads, PAGE], [PAGE, heads, head_width]


def as_pages(k: tf.Tensor, v: tf.Tensor, heads: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`k` and `v` [pages, PAGE, width], laid out as pages."""
    k, v = (tf.reshape(x, [tf.shape(x)[0], PAGE, heads, -1]) for x in (k, v))
    return tf.transpose(k, [0, 3, 2, 1]), v


def write(
    keys: tf.Tensor, values: tf.Tensor, k: tf.Tensor, v: tf.Tensor, positions: tf.Tensor, tables: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The arrays with `k` and `v` [tokens, width] at `positions` of the pages in `tables` [tokens, pages]."""
    pages, offsets = tf.gather(tables, positions // PAGE, batch_dims=1), positions % PAGE
    k, v = (tf.reshape(x, [-1, *values.shape[2:]]) for x in (k, v))
    # Indices for every axis, or XLA would transpose the whole array to bring the indexed ones to the front.
    axes = xla_data_pb2.ScatterDimensionNumbers(
        update_window_dims=[1, 2, 3, 4], scatter_dims_to_operand_dims=[0, 1, 2, 3], index_vector_dim=1
    )
    corners = tf.stack([pages, 0 * pages, 0 * pages, offsets], axis=1)
    replace = combiner(_newer, keys.dtype, 1)
    written = xla.scatter(keys, corners, tf.transpose(k, [0, 2, 1])[:, None, ..., None], replace, axes)
    return tf.ensure_shape(written, keys.shape), tf.tensor_scatter_nd_update(values, tf.stack([pages, offsets], 1), v)


def attend(
    keys: tf.Tensor, values: tf.Tensor, q: tf.Tensor, positions: tf.Tensor, tables: tf.Tensor, stride: Stride
) -> tf.Tensor:
    """The context [tokens, width] of each query, over its pages up to its position. Sorted positions waste least.

    XLA only. No shape depends on the lengths, and the work grows with the pages in use.
    """
    size = tf.minimum(tf.size(positions), stride.tokens)
    q, positions, tables = (tf.reshape(x, tf.concat([[-1, size], tf.shape(x)[1:]], 0)) for x in (q, positions, tables))

    def add_group(group: tf.Tensor, contexts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        context = _attend_group(keys, values, stride.pages, *(tf.gather(x, group) for x in (q, positions, tables)))
        placed = xla.dynamic_update_slice(contexts, tf.reshape(context, tf.shape(contexts[:1])), [group, 0, 0])
        return group + 1, placed

    contexts = tf.while_loop(lambda group, _: group < tf.shape(q)[0], add_group, (0, tf.zeros_like(q)))[1]
    return tf.reshape(contexts, [-1, tf.shape(q)[2]])


def _attend_group(
    keys: tf.Tensor, values: tf.Tensor, span: int, q: tf.Tensor, positions: tf.Tensor, tables: tf.Tensor
) -> tf.Tensor:
    """Keeps a running softmax: the highest score so far, and the weights and weighted values summed relative to it."""
    heads, head_width = values.shape[2:]
    terms, runs = math.gcd(head_width, _TERMS), span * PAGE // _TERMS
    q = tf.transpose(tf.reshape(q, [-1, heads, head_width]), [0, 2, 1])
    q = tf.reshape(q, [-1, 1, head_width // terms, terms, heads, 1])

    def add_pages(first: tf.Tensor, highest: tf.Tensor, total: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, ...]:
        columns = first + tf.range(span)
        pages = tf.gather(tables, tf.minimum(columns, tf.shape(tables)[1] - 1), axis=1)
        k = tf.reshape(tf.gather(keys, pages), [-1, span, head_width // terms, terms, heads, PAGE])
        scores = _sum(xla.optimization_barrier(_sum(k * q, axis=3))[0], axis=2)  # [tokens, span, heads, PAGE]
        visible = columns[:, None, None] * PAGE + tf.range(PAGE) <= positions[:, None, None, None]
        scores = tf.where(visible, scores, scores.dtype.min)
        raised = tf.maximum(highest, tf.reduce_max(scores, axis=[1, 3]))  # [tokens, heads]
        weights, fading = tf.exp(scores - raised[:, None, :, None]), tf.exp(highest - raised)
        v = tf.reshape(tf.gather(values, pages), [-1, runs, _TERMS, heads, head_width])
        added = _sum(v * tf.reshape(tf.transpose(weights, [0, 1, 3, 2]), [-1, runs, _TERMS, heads, 1]), axis=2)
        total = total * fading + tf.reduce_sum(weights, axis=[1, 3])
        return first + span, raised, total, sums * fading[:, None, :, None] + added

    last, zeros = tf.reduce_max(positions) // PAGE, tf.zeros([tf.size(positions), heads])
    start = (0, zeros + q.dtype.min, zeros, tf.zeros([tf.size(positions), runs, heads, head_width]))
    _, _, total, sums = tf.while_loop(lambda first, *_: first <= last, add_pages, start)
    return _sum(sums, axis=1) / total[..., None]


def _sum(x: tf.Tensor, axis: int) -> tf.Tensor:
    return fused_sums([x, x], axis)[0]


def _newer(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    return new
