"""The graphs that generation runs. Each is traced once for a model, and holds no state."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from gpt2_tf import cache, noise, packing, sampling
from gpt2_tf.buckets import row_bucket
from gpt2_tf.engine import batch, store
from gpt2_tf.forward import Forward
from gpt2_tf.hparams import HParams
from gpt2_tf.stages import direct, graph, ints, stage

_FLOATS, _LONGS = tf.TensorSpec([None]), tf.TensorSpec([None], tf.int64)
LOGITS = tf.TensorSpec([None, None])
TOKENS = batch.Tokens(ints(1), ints(1), ints(2))
DRAWS = batch.Draws(
    sampling.Sampling(_FLOATS, ints(1), _FLOATS, _FLOATS, _FLOATS, ints(1)), _LONGS, ints(1), ints(2), ints(1)
)


class Drawn(NamedTuple):
    """What follows each query, and each token that filled the step up."""

    tokens: NDArray[np.int32]  # [steps, queries], like `logprobs`
    logprobs: NDArray[np.float32]
    logits: tf.Tensor  # of the last step
    draws: batch.Draws


def on_cache(hparams: HParams, function: Callable[..., Any], *signature: Any, jit: bool = False) -> Callable[..., Any]:
    """`function` as a graph that takes a cache's handles first."""
    return direct(graph(function, [tf.TensorSpec([], tf.resource)] * (2 * hparams.n_layer), *signature, jit=jit))


def feed(model: Forward, handles: store.Handles, tokens: batch.Tokens, stride: cache.Stride) -> tf.Tensor:
    """Adds `tokens` to the cache, and returns their final hidden states."""
    shapes = cache.page_shapes(model.hparams)

    def attend(layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
        pair = handles[2 * layer : 2 * layer + 2]
        return stage(store.attend_stored, jit=True)(pair, q, k, v, tokens.positions, tokens.tables, shapes, stride)

    return model.hidden_states(model.embed(tokens.ids, tokens.positions), attend, jit=True)[-1]


def draw(logits: tf.Tensor, draws: batch.Draws) -> tuple[tf.Tensor, tf.Tensor]:
    return sampling.sample(logits, *draws, jit=True)


class Steps:
    def __init__(self, model: Forward) -> None:
        self._model, self._stride, hparams = model, store.stride(), model.hparams
        self.clear, self.copy = on_cache(hparams, store.clear, ints(1)), on_cache(hparams, store.copy, ints(1), ints(1))
        self.prefill = on_cache(hparams, self._prefill, *packing.PACK_SIGNATURE, ints(1), ints(2))
        self.extend = on_cache(hparams, lambda handles, tokens: feed(model, handles, tokens, self._stride), TOKENS)
        self._decode = on_cache(hparams, self._feed_and_draw, TOKENS, DRAWS)
        self.best_next = graph(self._best_next, LOGITS, DRAWS, ints(0))
        self.row_keys = graph(noise.row_keys, _LONGS, ints(2), ints(1))

    def decode(self, handles: store.Handles, queries: Sequence[batch.Query]) -> Drawn:
        size = row_bucket(len(queries))
        draws = batch.draws(queries, size)
        tokens, logprobs, logits = self._decode(handles, batch.tokens(queries, size, self._model.hparams.n_ctx), draws)
        return Drawn(np.asarray(tokens)[None], np.asarray(logprobs)[None], logits, draws)

    def _prefill(
        self, handles: store.Handles, tokens: tf.Tensor, positions: tf.Tensor, pages: tf.Tensor, sources: tf.Tensor
    ) -> None:
        """Runs a pack, and fills `pages` from its tokens at `sources` [pages, PAGE]."""
        vectors = packing.keys_and_values(self._model, tokens, positions, jit=True)
        for at in range(0, len(vectors), 2):
            k, v = vectors[at : at + 2]
            stage(store.fill, jit=False)(handles[at : at + 2], k, v, pages, sources, self._model.hparams.n_head)

    def _feed_and_draw(self, handles: store.Handles, tokens: batch.Tokens, draws: batch.Draws) -> tuple[tf.Tensor, ...]:
        logits = self._model.logits(feed(self._model, handles, tokens, self._stride), jit=True)
        return *draw(logits, draws), logits

    def _best_next(self, logits: tf.Tensor, draws: batch.Draws, count: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """For beams: each row's `count` best penalised log-probabilities, their ids, and the model's own figures."""
        logprobs = tf.nn.log_softmax(logits)
        scores, tokens = tf.math.top_k(sampling.penalise(logprobs, draws.options, draws.history, draws.lengths), count)
        return scores, tokens, tf.gather(logprobs, tokens, batch_dims=1)
