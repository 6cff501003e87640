"""The compile boundary.

A pass is an ordinary graph, traced once for every shape, that calls small stages. XLA compiles a stage once for each
shape that it meets and all blocks share the result, so compile time does not grow with depth.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import tensorflow as tf
from tensorflow.python.eager.context import context
from tensorflow.python.framework.constant_op import convert_to_eager_tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def stage(function: Callable[Arguments, Result], jit: bool) -> Callable[Arguments, Result]:
    """`function` as a `tf.function` that all callers share; XLA compiles it if `jit`."""
    return cast(Callable[Arguments, Result], _shared_stage(function, jit))


@functools.cache
def _shared_stage(function: Callable[..., Any], jit: bool) -> Any:
    return tf.function(function, jit_compile=jit, autograph=False)


def graph(function: Callable[Arguments, Result], *signature: Any, jit: bool = False) -> Callable[Arguments, Result]:
    """`function` as one graph for all inputs that fit `signature`."""
    return cast(
        Callable[Arguments, Result],
        tf.function(function, input_signature=signature, jit_compile=jit or None, autograph=False),
    )


def direct(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Calls a `graph`'s one trace without matching the arguments to its signature, which is most of a call's Python."""

    @functools.cache
    def traced() -> tuple[Any, list[tf.Tensor]]:
        trace = cast(Any, function).get_concrete_function()
        return trace, trace.captured_inputs

    def call(*arguments: Any) -> Any:
        trace, captured = traced()
        return trace._call_flat([convert_to_eager_tensor(x, context()) for x in tf.nest.flatten(arguments)], captured)

    return cast(Callable[Arguments, Result], call)


def ints(rank: int) -> tf.TensorSpec:
    return tf.TensorSpec([None] * rank, tf.int32)
