"""Sums that XLA:CPU compiles into one loop with whatever feeds them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla


def fused_sums(terms: Sequence[tf.Tensor], axis: int) -> list[tf.Tensor]:
    """`tf.reduce_sum` of two or more tensors of one shape. A lone sum would go to a library, which needs a copy."""
    dtype, shape = terms[0].dtype, terms[0].shape
    sums = xla.variadic_reduce(terms, [tf.zeros([], dtype)] * len(terms), [axis], combiner(_add, dtype, len(terms)))
    return [tf.ensure_shape(total, [*shape[:axis], *shape[axis + 1 :]]) for total in sums]


@functools.cache
def combiner(rule: Callable[..., Any], dtype: tf.DType, count: int) -> Any:
    """`rule` as XLA takes it: a function of `count` old scalars, then as many new ones."""
    return tf.function(rule, autograph=False).get_concrete_function(*[tf.TensorSpec([], dtype)] * (2 * count))


def _add(*values: tf.Tensor) -> list[tf.Tensor]:
    half = len(values) // 2
    return [old + new for old, new in zip(values[:half], values[half:], strict=True)]
