"""Shape, precision and dropout helpers that the functions and the layers share."""

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

Size: TypeAlias = int | tf.Tensor
Rate: TypeAlias = float | tf.Tensor


def sizes(x: tf.Tensor) -> list[Size]:
    """The size of each axis: an integer where the trace knows it, else a scalar tensor."""
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape.as_list())]


def check_axes(name: str, x: tf.Tensor, *axes: str) -> None:
    if x.shape.rank not in (None, len(axes)):
        raise ValueError(f"{name} has shape {x.shape}; it must be [{', '.join(axes)}]")


def check_divides(parts_name: str, parts: Size, depth_name: str, depth: Size) -> None:
    if not tf.is_tensor(parts) and (parts < 1 or (not tf.is_tensor(depth) and depth % parts)):
        raise ValueError(f"{parts_name} is {parts}; it must be a positive divisor of {depth_name}, which is {depth}")


def check_rate(name: str, rate: Rate) -> None:
    if not tf.is_tensor(rate) and not 0 <= rate < 1:
        raise ValueError(f"{name} is {rate}; it must be at least 0 and below 1")


def check_floating(name: str, x: tf.Tensor) -> None:
    if not x.dtype.is_floating:
        raise ValueError(f"{name} has dtype {x.dtype.name}; it must hold floating-point numbers")


def widen(x: tf.Tensor) -> tf.Tensor:
    """`x` in at least float32, for the arithmetic that 16 bits cannot carry."""
    return tf.cast(x, tf.float32) if x.dtype in (tf.float16, tf.bfloat16) else x


def dropout(x: tf.Tensor, rate: Rate, noise_shape: Sequence[Size] | None = None) -> tf.Tensor:
    """Dropout that adds no op at rate 0. It draws in float32: bfloat16 has only 128 uniform values."""
    check_rate("dropout_rate", rate)
    if not tf.is_tensor(rate) and rate == 0:
        return x
    wide = widen(x)
    return tf.cast(tf.nn.dropout(wide, tf.cast(rate, wide.dtype), noise_shape), x.dtype)
