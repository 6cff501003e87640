"""Loops and uneven rows in a graph. Uneven rows are flat values with `lengths`, or an array padded with zeros."""

from collections.abc import Callable
from typing import TypeVar, cast

import tensorflow as tf

State = TypeVar("State")


def loop(more: Callable[[State], tf.Tensor], advance: Callable[[State], State], state: State) -> State:
    """`while more(state): state = advance(state)`, for a nest of tensors whose sizes may change."""
    state = tf.nest.map_structure(tf.convert_to_tensor, state)
    ranks = tf.nest.map_structure(lambda x: tf.TensorShape([None] * x.shape.rank), state)
    # One iteration at a time: overlapping ones would each hold their own memory.
    return cast(State, tf.while_loop(more, lambda s: [advance(s)], [state], [ranks], parallel_iterations=1)[0])


def fold_runs(sizes: tf.Tensor, budget: int, add: Callable[[State, tf.Tensor], State], state: State) -> State:
    """Calls `add(state, rows)` on runs of the rows that have a size: at most `budget` a run, or one larger row."""
    rows = indices_of(sizes > 0)
    ends = tf.cumsum(tf.gather(sizes, rows))
    starts = ends - tf.gather(sizes, rows)

    def add_next(progress: tuple[tf.Tensor, State]) -> tuple[tf.Tensor, State]:
        first, so_far = progress
        end = tf.maximum(first + 1, count(ends <= starts[first] + budget))
        return end, add(so_far, rows[first:end])

    return loop(lambda progress: progress[0] < tf.size(rows), add_next, (0, state))[1]


def count(chosen: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(chosen, tf.int32))


def indices_of(chosen: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.where(chosen)[:, 0], tf.int32)


def largest(sizes: tf.Tensor) -> tf.Tensor:
    """0 where there are none."""
    return tf.maximum(tf.reduce_max(sizes), 0)


def cells(lengths: tf.Tensor) -> tf.Tensor:
    """The (row, position) of each flat value."""
    rows = tf.repeat(tf.range(tf.size(lengths)), lengths)
    return tf.stack([rows, tf.range(tf.size(rows)) - tf.gather(tf.cumsum(lengths, exclusive=True), rows)], axis=1)


def padded(values: tf.Tensor, lengths: tf.Tensor, skipped: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
    """[rows, longest kept]: of each row's flat `values`, the `kept` that follow the first `skipped`."""
    places = cells(kept)
    sources = tf.gather(tf.cumsum(lengths, exclusive=True) + skipped, places[:, 0]) + places[:, 1]
    return tf.scatter_nd(places, tf.gather(values, sources), [tf.size(kept), largest(kept)])


def put(array: tf.Tensor, rows: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(array, rows[:, None], values)


def extended(vector: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`vector`, filled up to `size` with zeros."""
    return tf.pad(vector, [[0, size - tf.size(vector)]])


def rounded(size: tf.Tensor, bucket: Callable[[int], int], limit: int, jit: bool) -> tf.Tensor:
    """`bucket(size)` for a size up to `limit`. Only XLA needs few shapes, so without it the size stays."""
    return tf.gather([0, *map(bucket, range(1, limit + 1))], size) if jit else size
