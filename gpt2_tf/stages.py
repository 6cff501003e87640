"""The compile boundary.

A pass is an ordinary graph, traced once for every shape, that calls small stages. XLA compiles a stage once for each
shape that it meets and all blocks share the result, so compile time does not grow with depth.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import tensorflow as tf

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def stage(function: Callable[Arguments, Result], jit: bool) -> Callable[Arguments, Result]:
    """`function` as a `tf.function` that all callers share; XLA compiles it if `jit`."""
    return cast(Callable[Arguments, Result], _shared_stage(function, jit))


def new_stage(function: Callable[..., Any], jit: bool) -> Callable[..., Any]:
    """The same, with executables of its own."""
    return cast(Callable[..., Any], tf.function(function, jit_compile=jit, autograph=False))


_shared_stage = functools.cache(new_stage)


def graph(function: Callable[Arguments, Result], *signature: Any) -> Callable[Arguments, Result]:
    """`function` as one graph for all inputs that fit `signature`."""
    return cast(Callable[Arguments, Result], tf.function(function, input_signature=signature, autograph=False))


def direct(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Calls a `graph`'s one trace without looking it up, which halves the Python of a call."""
    trace = functools.cache(cast(Any, function).get_concrete_function)
    return cast(Callable[Arguments, Result], lambda *arguments: trace()(*arguments))


def ints(rank: int) -> tf.TensorSpec:
    return tf.TensorSpec([None] * rank, tf.int32)
