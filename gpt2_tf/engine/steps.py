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
from gpt2_tf.stages import direct, graph, ints, stage

_FLOATS, _LONGS = tf.TensorSpec([None]), tf.TensorSpec([None], tf.int64)
_OPTIONS = sampling.Sampling(_FLOATS, ints(1), _FLOATS, _FLOATS, _FLOATS, ints(1))
_TOKENS = (ints(1), ints(1), ints(2))
_DRAWS = (_OPTIONS, _LONGS, ints(1), ints(2), ints(1))


class Drawn(NamedTuple):
    """What follows each query of a step, and each token that filled it up."""

    tokens: list[int]
    logprobs: NDArray[np.float32]
    logits: tf.Tensor
    draws: batch.Draws


class Steps:
    """With `fused_size`, `decode` is one executable for that many tokens; without, it calls stages for any number."""

    def __init__(self, model: Forward, fused_size: int | None = None) -> None:
        self._model, self._fused_size, self._stride = model, fused_size, store.stride()
        handles = [tf.TensorSpec([], tf.resource)] * (2 * model.hparams.n_layer)

        def on_cache(function: Callable[..., Any], *signature: Any) -> Callable[..., Any]:
            return direct(graph(function, handles, *signature))

        self.clear, self.copy = on_cache(store.clear, ints(1)), on_cache(store.copy, ints(1), ints(1))
        self.prefill = on_cache(self._prefill, *packing.PACK_SIGNATURE, ints(1), ints(2))
        self.extend = on_cache(self._hidden, *_TOKENS)
        self._decode = on_cache(self._feed_and_draw, *_TOKENS, *_DRAWS)
        self.best_next = graph(self._best_next, tf.TensorSpec([None, None]), _OPTIONS, ints(2), ints(1), ints(0))
        self.row_keys = graph(noise.row_keys, _LONGS, ints(2), ints(1))

    def decode(self, handles: store.Handles, queries: Sequence[batch.Query]) -> Drawn:
        size = row_bucket(len(queries))
        fed = batch.tokens(queries, self._fused_size or size, self._model.hparams.n_ctx)
        draws = batch.draws(queries, size)
        tokens, logprobs, logits = self._decode(handles, *fed, *draws)
        return Drawn(np.asarray(tokens).tolist(), np.asarray(logprobs), logits, draws)

    def _prefill(
        self,
        handles: store.Handles,
        tokens: tf.Tensor,
        positions: tf.Tensor,
        reach: tf.Tensor,
        pages: tf.Tensor,
        sources: tf.Tensor,
    ) -> None:
        """Runs a pack, and fills `pages` from its tokens at `sources` [pages, PAGE]."""
        vectors = packing.run_pack(self._model, tokens, positions, reach, jit=True)[1]
        for at in range(0, len(vectors), 2):
            k, v = vectors[at : at + 2]
            stage(store.fill, jit=False)(handles[at : at + 2], k, v, pages, sources, self._model.hparams.n_head)

    def _hidden(self, handles: store.Handles, tokens: tf.Tensor, positions: tf.Tensor, tables: tf.Tensor) -> tf.Tensor:
        shapes = cache.page_shapes(self._model.hparams)

        def attend(layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
            pair = handles[2 * layer : 2 * layer + 2]
            return stage(store.attend_stored, jit=True)(pair, q, k, v, positions, tables, shapes, self._stride)

        return self._model.hidden_states(self._model.embed(tokens, positions), attend, jit=True)[-1]

    def _feed_and_draw(
        self,
        handles: store.Handles,
        tokens: tf.Tensor,
        positions: tf.Tensor,
        tables: tf.Tensor,
        options: sampling.Sampling,
        keys: tf.Tensor,
        indices: tf.Tensor,
        history: tf.Tensor,
        lengths: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        def feed(handles: store.Handles, *inputs: tf.Tensor) -> tf.Tensor:
            return self._model.logits(self._hidden(handles, *inputs), jit=True)

        run = tf.function(feed, jit_compile=True, autograph=False) if self._fused_size else feed
        logits = run(handles, tokens, positions, tables)[: tf.size(keys)]
        return *sampling.sample(logits, options, keys, indices, history, lengths, jit=True), logits

    def _best_next(
        self, logits: tf.Tensor, options: sampling.Sampling, history: tf.Tensor, lengths: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For beams: each row's `count` best penalised log-probabilities, their ids, and the model's own figures."""
        logprobs = tf.nn.log_softmax(logits)
        scores, tokens = tf.math.top_k(sampling.penalise(logprobs, options, history, lengths), count)
        return scores, tokens, tf.gather(logprobs, tokens, batch_dims=1)
