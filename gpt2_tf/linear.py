"""The matmul with a block's weights. Precision and the CPU's tricks hide here."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.core.framework import attr_value_pb2

from gpt2_tf.reductions import fused_sums

Weights = Mapping[str, Any]  # variables by name; a matrix may be `Packed` or `Transposed` instead

_ROTATION = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32) / 2**0.5] * 5)  # Hadamard, 32 x 32
_SUMMED_TOKENS = range(1, 5)  # so few int8 tokens are faster in a plain loop than in a matmul kernel


class Packed(NamedTuple):
    """A matrix that XLA may rearrange once for its kernels.

    XLA:CPU keeps one rearranged copy for each matmul in each executable, keyed by the matrix's address and never freed.
    So the matrix is a tensor that never changes, and an executable must never meet another in its place.
    """

    matrix: tf.Tensor


class Transposed(NamedTuple):
    """A matrix as [out, in], for a few tokens. The kernels read their left operand in order and never rearrange it."""

    matrix: tf.Tensor


def reduced(matrix: tf.Tensor, precision: str) -> dict[str, tf.Tensor]:
    """What `multiply` needs to apply `matrix` [1, in, out] in bfloat16 or int8."""
    if precision == "bfloat16":
        return {"w": tf.cast(matrix, tf.bfloat16)}
    values, scale = _quantised(tf.transpose(tf.squeeze(matrix, axis=0)))
    return {"w": tf.transpose(values)[None], "scale": scale[:, 0]}


def multiply(weights: Weights, name: str, x: tf.Tensor) -> tf.Tensor:
    """`x` [tokens, in] times the matrix `name` [1, in, out]."""
    matrix = weights[f"{name}/w"]
    dtype = (matrix.matrix if isinstance(matrix, Packed | Transposed) else matrix).dtype
    if dtype == tf.float32:
        return product(x, matrix)
    if dtype == tf.bfloat16:
        return product(tf.cast(x, dtype), matrix)
    values, scale = _quantised(x)
    values.set_shape([x.shape[0], None])
    return tf.cast(product(values, matrix), tf.float32) * scale * weights[f"{name}/scale"]


def _quantised(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Rows as int8 and their scales. A rotation, which cancels in a product, spreads out the few huge channels."""
    size = len(_ROTATION)
    x = tf.pad(x, [[0, 0], [0, -tf.shape(x)[1] % size]])
    x = tf.reshape(tf.matmul(tf.reshape(x, [-1, size]), _ROTATION), tf.shape(x))
    scale = tf.maximum(tf.reduce_max(tf.abs(x), axis=1, keepdims=True), 1e-30) / 127
    return tf.cast(tf.round(x / scale), tf.int8), scale


def product(x: tf.Tensor, matrix: Any, transposed: bool = False) -> tf.Tensor:
    """`x` [tokens, in] times `matrix` of the same type; a float32 one may be `transposed`."""
    if isinstance(matrix, Transposed):
        return _from_the_left(x, matrix.matrix)
    stored = matrix.matrix if isinstance(matrix, Packed) else matrix
    w = tf.reshape(stored, tf.shape(stored)[-2:])
    if isinstance(matrix, Packed):
        _mark_constant(w.op)
    if x.dtype == tf.float32:
        return tf.matmul(x, w, transpose_b=transposed)
    tokens = tf.shape(x)[0]
    return _dot(tf.pad(x, [[0, tf.maximum(2 - tokens, 0)], [0, 0]]), w)[:tokens]  # one row would miss the fast kernels


def _dot(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    axes = xla_data_pb2.DotDimensionNumbers(lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[0])
    wide = tf.int32 if left.dtype == tf.int8 else tf.float32
    return xla.dot_general(left, right, axes, preferred_element_type=wide, use_v2=True)


def _from_the_left(x: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    if x.dtype == tf.int8:
        w, x = xla.optimization_barrier(w, x)  # or a loop of steps would first widen the whole matrix
        if x.shape[0] in _SUMMED_TOKENS:
            terms = [tf.cast(w, tf.int32) * row for row in tf.unstack(tf.cast(x, tf.int32))]
            return tf.stack(fused_sums([*terms, tf.zeros_like(terms[0])], axis=1)[:-1])
    return tf.transpose(_laid_out(_dot(w, _laid_out(tf.transpose(x)))))


def _laid_out(x: tf.Tensor) -> tf.Tensor:
    """Makes XLA store `x` row by row. It would otherwise cancel transposes, and so swap a matmul's operands back."""
    return tf.reshape(xla.optimization_barrier(tf.reshape(x, [-1]))[0], tf.shape(x))


def _mark_constant(reshape: tf.Operation) -> None:
    """Private to TensorFlow, and lost on anything but a reshape that changes the rank. A test watches over it."""
    attributes = xla_data_pb2.FrontendAttributes(map={"is_constant": "true"})
    reshape._set_attr("_XlaFrontendAttributes", attr_value_pb2.AttrValue(s=attributes.SerializeToString()))
