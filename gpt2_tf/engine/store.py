"""The cache kept in variables, which are updated in place. Each call makes its own, so calls share nothing."""

from collections.abc import Sequence

import tensorflow as tf

from gpt2_tf import cache
from gpt2_tf.hparams import HParams

CACHE_BYTES = 2 * 2**30
FULL_ROWS = 64  # a small model's cache needs no room for more full windows than this, until a call asks for it

# Keys, then values, for each layer. Graphs take bare handles, as `tf.Variable` arguments cost far more Python a step.
Handles = Sequence[tf.Tensor]


def on_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def stride() -> cache.Stride:
    """A CPU saves work in small rounds; a GPU pays for each round."""
    return cache.Stride(tokens=8, pages=1) if on_cpu() else cache.Stride(tokens=2**30, pages=8)


def most_pages(hparams: HParams) -> int:
    return cache.cells_within(CACHE_BYTES, hparams) // cache.PAGE


def usual_capacity(hparams: HParams) -> int:
    """One size serves nearly all calls on a CPU, where a page takes no memory until it is written."""
    rows = FULL_ROWS if on_cpu() else 1
    return 1 + min(most_pages(hparams), rows * cache.pages_for(hparams.n_ctx))


class Store:
    """Pages hold rubbish until they are written whole."""

    def __init__(self, hparams: HParams) -> None:
        self.capacity, self._most = usual_capacity(hparams), 1 + most_pages(hparams)
        self.is_usual = True
        self._arrays = [self._array(shape) for shape in cache.page_shapes(hparams) * hparams.n_layer]
        self.handles: Handles = [array.handle for array in self._arrays]

    def reserve(self, pages: int) -> None:
        """Grows one array at a time, so that memory never holds two caches."""
        while self.capacity < pages:
            more = min(self.capacity, self._most - self.capacity) if self.capacity < self._most else self.capacity
            self.capacity, self.is_usual, self.handles = self.capacity + more, False, []
            for number, old in enumerate(self._arrays):
                self._arrays[number] = tf.Variable(tf.pad(old, [[0, more], *[[0, 0]] * 3]), trainable=False)
            self.handles = [array.handle for array in self._arrays]

    def _array(self, page_shape: list[int]) -> tf.Variable:
        return tf.Variable(tf.raw_ops.Empty(shape=[self.capacity, *page_shape], dtype=tf.float32), trainable=False)


def put(handle: tf.Tensor, pages: tf.Tensor, content: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=handle, indices=pages, updates=content)


def clear(handles: Handles, pages: tf.Tensor) -> None:
    for handle in handles:
        put(handle, pages, tf.zeros([]))


def fill(handles: Handles, k: tf.Tensor, v: tf.Tensor, pages: tf.Tensor, sources: tf.Tensor, heads: int) -> None:
    """Writes one layer's `pages` from the rows `sources` [pages, PAGE] of `k` and `v`."""
    for handle, content in zip(
        handles, cache.as_pages(tf.gather(k, sources), tf.gather(v, sources), heads), strict=True
    ):
        put(handle, pages, content)


def copy(handles: Handles, sources: tf.Tensor, targets: tf.Tensor) -> None:
    for handle in handles:
        put(handle, targets, tf.raw_ops.ResourceGather(resource=handle, indices=sources, dtype=tf.float32))


def attend_stored(
    handles: Handles,
    q: tf.Tensor,
    k: tf.Tensor,
    v: tf.Tensor,
    positions: tf.Tensor,
    tables: tf.Tensor,
    page_shapes: tuple[list[int], list[int]],
    stride: cache.Stride,
) -> tf.Tensor:
    """Writes `k` and `v` to one layer's two variables, then attends over them."""
    keys, values = (
        tf.ensure_shape(tf.raw_ops.ReadVariableOp(resource=handle, dtype=q.dtype), [None, *shape])
        for handle, shape in zip(handles, page_shapes, strict=True)
    )
    keys, values = cache.write(keys, values, k, v, positions, tables)
    for handle, array in zip(handles, (keys, values), strict=True):
        tf.raw_ops.AssignVariableOp(resource=handle, value=array)
    return cache.attend(keys, values, q, positions, tables, stride)
