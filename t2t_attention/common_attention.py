"""The stateless functions of tensor2tensor's `common_attention`, with its names and arguments.

The four that own variables are classes in `t2t_attention.layers`.
"""

import math
from collections.abc import Sequence

import tensorflow as tf

from t2t_attention.tensors import Rate, Size, check_axes, check_divides, check_floating, dropout, sizes, widen
from t2t_attention.tracing import graph_function

MASKED = -1e9
# Stands for MASKED in float16, which ends at -65504. Three of them still have a finite sum.
MASKED_FLOAT16 = -(2.0**14)


@graph_function()
def add_timing_signal_1d(x: tf.Tensor, min_timescale: float = 1.0, max_timescale: float = 1.0e4) -> tf.Tensor:
    """Add sines, then cosines, of the position to `x` [batch, length, channels]."""
    check_axes("x", x, "batch", "length", "channels")
    return add_timing_signal_nd(x, min_timescale, max_timescale)


@graph_function()
def add_timing_signal_nd(x: tf.Tensor, min_timescale: float = 1.0, max_timescale: float = 1.0e4) -> tf.Tensor:
    """Add sinusoids to `x` [batch, *positions, channels]; each position axis gets its own band of channels."""
    check_floating("x", x)
    if len(x.shape) < 3:
        raise ValueError(f"x has shape {x.shape}; it must be [batch, one or more position axes, channels]")
    if not (0 < min_timescale < math.inf and 0 < max_timescale < math.inf):
        raise ValueError(f"the timescales are {min_timescale} and {max_timescale}; both must be positive and finite")

    total = widen(x)
    _, *lengths, channels = sizes(x)
    count = channels // (2 * len(lengths))
    log_step = math.log(max_timescale / min_timescale) / tf.cast(tf.maximum(count - 1, 1), total.dtype)
    frequencies = min_timescale * tf.exp(-log_step * tf.cast(tf.range(count), total.dtype))
    for axis, length in enumerate(lengths):
        angles = tf.cast(tf.range(length), total.dtype)[:, None] * frequencies
        before, after = 2 * count * axis, channels - 2 * count * (axis + 1)
        band = tf.pad(tf.concat([tf.sin(angles), tf.cos(angles)], -1), [[0, 0], [before, after]])
        later_axes = [1] * (len(lengths) - 1 - axis)
        total += tf.reshape(band, [length, *later_axes, channels])
    return tf.cast(total, x.dtype)


@graph_function()
def embedding_to_padding(emb: tf.Tensor) -> tf.Tensor:
    """True where a vector of `emb` [..., depth] is all zeros."""
    return tf.reduce_all(tf.equal(emb, 0), axis=-1)


@graph_function()
def attention_bias_ignore_padding(memory_padding: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """A bias [batch, 1, 1, keys] that hides the keys marked in `memory_padding` [batch, keys]."""
    check_axes("memory_padding", memory_padding, "batch", "keys")
    return _hiding(memory_padding, dtype)[:, None, None, :]


@graph_function()
def attention_bias_lower_triangle(length: Size, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """A bias [1, 1, length, length] that hides later positions."""
    position = tf.range(length)
    return _hiding(position[None, :] > position[:, None], dtype)[None, None]


def _hiding(hidden: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(hidden, dtype) * (MASKED_FLOAT16 if tf.as_dtype(dtype) == tf.float16 else MASKED)


@graph_function(parts="n")
def split_last_dimension(x: tf.Tensor, n: int) -> tf.Tensor:
    """[..., m] -> [..., n, m / n]."""
    *leading, last = sizes(x)
    check_divides("n", n, "the last axis of x", last)
    return tf.reshape(x, [*leading, n, last // n])


@graph_function()
def combine_last_two_dimensions(x: tf.Tensor) -> tf.Tensor:
    """[..., a, b] -> [..., a * b]."""
    *leading, a, b = sizes(x)
    return tf.reshape(x, [*leading, a * b])


@graph_function(parts="num_heads")
def split_heads(x: tf.Tensor, num_heads: int) -> tf.Tensor:
    """[batch, length, channels] -> [batch, heads, length, channels / heads]."""
    check_axes("x", x, "batch", "length", "channels")
    check_divides("num_heads", num_heads, "the number of channels", sizes(x)[-1])
    return tf.transpose(split_last_dimension(x, num_heads), [0, 2, 1, 3])


@graph_function()
def combine_heads(x: tf.Tensor) -> tf.Tensor:
    """[batch, heads, length, channels / heads] -> [batch, length, channels]."""
    check_axes("x", x, "batch", "heads", "length", "depth")
    return combine_last_two_dimensions(tf.transpose(x, [0, 2, 1, 3]))


@graph_function(writes_summary=True)
def attention_image_summary(attn: tf.Tensor, image_shapes: Sequence[Size] | None = None) -> tf.Tensor:
    """Draw `attn` [batch, heads, queries, keys] as images [batch, height, width, 3], and return them.

    The first goes to the default summary writer, if there is one, tagged `attention`. Each colour is the maximum
    over a third of the heads. Where queries and keys are flattened pictures, `image_shapes` gives their
    (rows, columns) or (rows, columns, channels), the queries' first, and the image has a tile for each query pixel.
    """
    check_axes("attn", attn, "batch", "heads", "queries", "keys")
    batch, heads, queries, keys = sizes(attn)
    heads_per_colour = (heads + 2) // 3
    brightness = tf.pad(widen(attn) ** 0.2, [[0, 0], [0, 3 * heads_per_colour - heads], [0, 0], [0, 0]])
    colours = tf.reduce_max(tf.reshape(brightness, [batch, 3, heads_per_colour, queries, keys]), axis=2)
    images = tf.transpose(colours, [0, 2, 3, 1])  # [batch, queries, keys, 3]
    if image_shapes is not None:
        images = _tile(images, image_shapes)
    step = tf.summary.experimental.get_step()
    tf.summary.image("attention", images, step=0 if step is None else step, max_outputs=1)
    return images


def _tile(images: tf.Tensor, image_shapes: Sequence[Size]) -> tf.Tensor:
    shapes = list(image_shapes)
    if len(shapes) not in (4, 6):
        raise ValueError(f"image_shapes is {image_shapes}; it must hold 4 or 6 sizes")
    query, memory = shapes[: len(shapes) // 2], shapes[len(shapes) // 2 :]
    batch, queries, keys, _ = sizes(images)
    for what, count, pixels in (("queries", queries, math.prod(query)), ("keys", keys, math.prod(memory))):
        if not tf.is_tensor(count) and not tf.is_tensor(pixels) and count != pixels:
            raise ValueError(f"image_shapes is {image_shapes}, which describes {pixels} {what}; there are {count}")

    channels = [1] if len(shapes) == 4 else []
    query_rows, query_columns, query_channels = query + channels
    memory_rows, memory_columns, memory_channels = memory + channels
    pixels = tf.reshape(images, [batch, *query, *channels, *memory, *channels, 3])
    # [batch, query row, memory row, query channel, query column, memory column, memory channel, 3]
    pixels = tf.transpose(pixels, [0, 1, 4, 3, 2, 5, 6, 7])
    height, width = query_rows * memory_rows * query_channels, query_columns * memory_columns * memory_channels
    return tf.reshape(pixels, [batch, height, width, 3])


@graph_function()
def attention_weights(q: tf.Tensor, k: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """softmax(q kᵀ + bias), as [batch, heads, queries, keys] in the dtype of `q`, computed in at least float32."""
    scores = tf.matmul(widen(q), widen(k), transpose_b=True)
    if bias is not None:
        scores += _bias_as(bias, scores.dtype)
    return tf.cast(tf.nn.softmax(scores, name="attention_weights"), q.dtype)


def _bias_as(bias: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    check_floating("bias", bias)
    wide = tf.cast(bias, dtype)
    if bias.dtype != tf.float16:
        return wide
    # Casting or summing masks in float16 can give -inf, and a row of those would be NaN.
    wide = tf.maximum(wide, float(tf.float16.min))
    return tf.where(wide <= MASKED_FLOAT16, wide * (MASKED / MASKED_FLOAT16), wide)


@graph_function()
def dot_product_attention(
    q: tf.Tensor,
    k: tf.Tensor,
    v: tf.Tensor,
    bias: tf.Tensor | None,
    dropout_rate: Rate = 0.0,
    summaries: bool = False,
    image_shapes: Sequence[Size] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The mean of `v` under `attention_weights`, as [batch, heads, queries, value depth].

    `q` is [batch, heads, queries, key depth], already scaled; `k` and `v` are [batch, heads, keys, depth].
    Dropout falls on the weights, and `summaries` then sends them to `attention_image_summary`.
    `name` is the scope of the ops and of the summary's tag.
    """
    with tf.name_scope(name or "dot_product_attention"):
        weights = dropout(attention_weights(q, k, bias), dropout_rate)
        if summaries:
            attention_image_summary(weights[:1], image_shapes)
        return tf.matmul(weights, v)
