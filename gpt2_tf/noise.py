"""Random numbers as a hash of what they are for, so that neither batching nor XLA changes them.

TensorFlow's stateless random ops give other numbers with XLA than without; integer arithmetic does not.
"""

import tensorflow as tf


def _mix(key: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """A new uint64 key from a key and an integer, with SplitMix64's constants."""
    x = key + (tf.cast(value, tf.uint64) + 1) * tf.constant(0x9E3779B97F4A7C15, tf.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, shift)) * tf.constant(factor, tf.uint64)
    return x


def row_keys(seeds: tf.Tensor, prompts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """An int64 key for each row, from its int64 seed and the first `lengths` ids of `prompts` [rows, longest]."""
    zero = tf.constant(0, tf.uint64)
    position = tf.range(tf.shape(prompts)[1])
    # 48 bits a term leave room to add up 32,768 of them.
    terms = tf.cast(tf.bitwise.right_shift(_mix(_mix(zero, position), prompts), 16), tf.int64)
    prompt = tf.reduce_sum(terms * tf.cast(position < lengths[:, None], tf.int64), axis=1)
    return tf.bitcast(_mix(_mix(zero, seeds), prompt), tf.int64)


def gumbel(keys: tf.Tensor, indices: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Gumbel noise for `labels` [rows or 1, labels] at each row's new token number `indices`."""
    bits = _mix(_mix(tf.bitcast(keys, tf.uint64), indices)[:, None], labels)
    uniform = (tf.cast(tf.cast(tf.bitwise.right_shift(bits, 41), tf.int32), tf.float32) + 0.5) / 2**23
    return -tf.math.log(-tf.math.log(uniform))
