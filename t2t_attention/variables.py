"""Modules whose variables carry tensor2tensor's names, and load from values saved under them."""

import math
import os
import re
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from t2t_attention.tensors import check_floating, sizes, widen


class ScopedModule(tf.Module):
    """A module that makes its float32 variables at once, named `scope/...` wherever it is constructed."""

    def __init__(self, scope: str) -> None:
        # tf.Module accepts only identifiers, while a scope may be a path.
        super().__init__(name=re.sub(r"^(?=\d)|\W", "_", scope, flags=re.ASCII) or None)
        self.scope = scope

    def path(self, name: str) -> str:
        return f"{self.scope}/{name}" if self.scope else name

    @property
    def named_variables(self) -> dict[str, tf.Variable]:
        """Every variable, under the name that the original gives it."""
        return {variable.name.removesuffix(":0"): variable for variable in self.trainable_variables}

    def load_variables(self, source: Mapping[str, ArrayLike] | str | os.PathLike[str], prefix: str = "") -> None:
        """Set every variable, or none, from `source`: a mapping, or a name-based checkpoint's prefix or folder.

        Each is looked up as `prefix` + its name. Other entries are ignored.
        """
        if isinstance(source, Mapping):
            saved, read = source.keys(), source.__getitem__
        else:
            reader = tf.train.load_checkpoint(os.fspath(source))
            saved, read = reader.get_variable_to_shape_map().keys(), reader.get_tensor

        updates = []
        for name, variable in self.named_variables.items():
            key = prefix + name
            if key not in saved:
                prefixes = [other.removesuffix(name) for other in saved if other.endswith(name)]
                remedy = f"try prefix={prefixes[0]!r}" if prefixes else "check the module's name and arguments"
                raise ValueError(f"no variable is saved as {key!r}; {remedy}")
            value = np.asarray(read(key), np.float32)
            if value.shape != variable.shape:
                raise ValueError(f"{key!r} is saved with shape {value.shape}; this module needs {variable.shape}")
            updates.append((variable, value))
        for variable, value in updates:
            variable.assign(value)


def named_variable(name: str, initial_value: tf.Tensor) -> tf.Variable:
    # The empty scope keeps the surroundings, such as a Keras layer's name, out of the variable's.
    with tf.name_scope(""):
        return tf.Variable(initial_value, name=name)


def glorot_uniform(shape: Sequence[int]) -> tf.Tensor:
    limit = math.sqrt(6 / (shape[-2] + shape[-1]))
    return tf.random.uniform(shape, -limit, limit)


def check_depth(scope: str, x: tf.Tensor, depth: int, argument: str) -> None:
    check_floating(f"the input of {scope}", x)
    if x.shape[-1] not in (None, depth):
        raise ValueError(f"the input of {scope} has {x.shape[-1]} channels, but {argument} is {depth}")


class Dense(ScopedModule):
    """The original's convolution of width 1. `depth_argument` is what the user calls `input_depth`."""

    def __init__(self, scope: str, input_depth: int, output_depth: int, depth_argument: str = "input_depth") -> None:
        super().__init__(f"{scope}_single")
        self.depth_argument = depth_argument
        self.kernel = named_variable(self.path("kernel"), glorot_uniform([1, 1, input_depth, output_depth]))
        self.bias = named_variable(self.path("bias"), tf.zeros([output_depth]))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        input_depth, output_depth = self.kernel.shape[2:]
        check_depth(self.scope, x, input_depth, self.depth_argument)
        # Flat rows: a broadcast product's gradient would hold a copy of the kernel for each example.
        rows = tf.reshape(x, [-1, input_depth])
        rows = tf.matmul(rows, tf.cast(tf.squeeze(self.kernel, [0, 1]), x.dtype)) + tf.cast(self.bias, x.dtype)
        return tf.reshape(rows, [*sizes(x)[:-1], output_depth])


class LayerNorm(ScopedModule):
    EPSILON = 1e-6

    def __init__(self, scope: str, depth: int) -> None:
        super().__init__(scope)
        self.scale = named_variable(self.path("layer_norm_scale"), tf.ones([depth]))
        self.bias = named_variable(self.path("layer_norm_bias"), tf.zeros([depth]))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        wide = widen(x)
        centred = wide - tf.reduce_mean(wide, axis=-1, keepdims=True)
        normal = centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True) + self.EPSILON)
        return tf.cast(normal * tf.cast(self.scale, wide.dtype) + tf.cast(self.bias, wide.dtype), x.dtype)
