"""A `tf.function` that suits a library: few traces, no lost shapes, nothing frozen at the first call."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf


class GraphFunction(tf.__internal__.function.Function):
    """A `tf.function` that chooses, call by call, how its body runs.

    - Inside another trace it is inlined, so static shapes and name scopes carry through.
    - Eagerly it runs one graph for each rank and dtype, whatever the sizes.
    - Eagerly with an optional argument it runs op by op. A graph would be traced again for each name or rate,
      and would keep the random seed of its first call.

    Required arguments become tensors, Python numbers included. `parts` names the exception: an integer that must
    divide the last axis, whose size therefore stays in the graph too. `writes_summary` always runs op by op,
    because a graph would keep the writer and the step of its first call.
    """

    def __init__(self, body: Callable[..., tf.Tensor], parts: str | None, writes_summary: bool) -> None:
        # No body branches on a tensor, and AutoGraph would only slow the caller's trace.
        body = tf.autograph.experimental.do_not_convert(body)
        super().__init__(body, body.__name__, autograph=False)
        functools.update_wrapper(self, body)
        self.__signature__ = inspect.signature(body)
        self._required = [p.name for p in self.__signature__.parameters.values() if p.default is p.empty]
        self._parts = parts
        self._writes_summary = writes_summary
        self._graph_for = functools.cache(self.get_concrete_function)

    def __call__(self, *args: Any, **kwargs: Any) -> tf.Tensor:
        call = self.__signature__.bind(*args, **kwargs)
        arguments = call.arguments
        for name in self._required:
            if name != self._parts and arguments[name] is not None:
                arguments[name] = tf.convert_to_tensor(arguments[name])

        op_by_op = self._writes_summary or len(arguments) > len(self._required) or tf.config.functions_run_eagerly()
        if op_by_op or not tf.executing_eagerly():
            return self.python_function(**arguments)

        if self._parts:
            arguments[self._parts] = operator.index(arguments[self._parts])
        call.apply_defaults()
        return self._graph_for(*map(self._without_sizes, call.args))(*call.args)

    def __reduce__(self) -> str:
        # Copy and pickle by name, like any function: the graphs cannot be copied.
        return str(self.python_function.__qualname__)

    def _without_sizes(self, argument: Any) -> Any:
        if not tf.is_tensor(argument):
            return argument
        shape = [None] * argument.shape.rank
        if self._parts:
            shape[-1:] = argument.shape[-1:]
        return tf.TensorSpec(shape, argument.dtype)


def graph_function(
    parts: str | None = None, writes_summary: bool = False
) -> Callable[[Callable[..., tf.Tensor]], GraphFunction]:
    """The decorator that makes a `GraphFunction`."""
    return lambda body: GraphFunction(body, parts, writes_summary)
