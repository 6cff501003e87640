"""The stateless functions of tensor2tensor's `common_attention`, with its names and arguments."""

import tensorflow as tf

MASKED = -1e9


@tf.function(reduce_retracing=True)
def embedding_to_padding(emb: tf.Tensor) -> tf.Tensor:
    """True where a vector of `emb` [..., depth] is all zeros."""
    return tf.reduce_all(tf.equal(emb, 0), axis=-1)


@tf.function(reduce_retracing=True)
def attention_bias_ignore_padding(memory_padding: tf.Tensor) -> tf.Tensor:
    """A bias [batch, 1, 1, keys] that hides the keys marked in `memory_padding` [batch, keys]."""
    return (tf.cast(memory_padding, tf.float32) * MASKED)[:, None, None, :]


@tf.function(reduce_retracing=True)
def attention_bias_lower_triangle(length: int | tf.Tensor) -> tf.Tensor:
    """A bias [1, 1, length, length] that hides later positions."""
    position = tf.range(length)
    return tf.where(position[None, :] > position[:, None], MASKED, 0.0)[None, None]


@tf.function(reduce_retracing=True)
def split_last_dimension(x: tf.Tensor, n: int) -> tf.Tensor:
    """[..., m] -> [..., n, m / n]."""
    shape = tf.unstack(tf.shape(x))
    return tf.reshape(x, [*shape[:-1], n, shape[-1] // n])


@tf.function(reduce_retracing=True)
def combine_last_two_dimensions(x: tf.Tensor) -> tf.Tensor:
    """[..., a, b] -> [..., a * b]."""
    shape = tf.unstack(tf.shape(x))
    return tf.reshape(x, [*shape[:-2], shape[-2] * shape[-1]])


@tf.function(reduce_retracing=True)
def split_heads(x: tf.Tensor, num_heads: int) -> tf.Tensor:
    """[batch, length, channels] -> [batch, heads, length, channels / heads]."""
    return tf.transpose(split_last_dimension(x, num_heads), [0, 2, 1, 3])


@tf.function(reduce_retracing=True)
def combine_heads(x: tf.Tensor) -> tf.Tensor:
    """[batch, heads, length, channels / heads] -> [batch, length, channels]."""
    return combine_last_two_dimensions(tf.transpose(x, [0, 2, 1, 3]))


@tf.function(reduce_retracing=True)
def attention_weights(q: tf.Tensor, k: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """softmax(q kᵀ + bias), as [batch, heads, queries, keys]."""
    scores = tf.matmul(q, k, transpose_b=True)
    return tf.nn.softmax(scores if bias is None else scores + bias)


@tf.function(reduce_retracing=True)
def dot_product_attention(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """The mean of `v` under `attention_weights`. Callers scale `q`."""
    return tf.matmul(attention_weights(q, k, bias), v)
