"""A whole step as one executable, which can also take several steps in a row.

On a CPU that spares a hand-over between threads for each stage, and the Python between steps.
"""

import contextlib
import threading
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from gpt2_tf import sampling
from gpt2_tf.engine import batch, steps, store
from gpt2_tf.forward import Forward
from gpt2_tf.pinned import Pinned
from gpt2_tf.stages import direct, graph, ints

MOST_STEPS = 12


class FusedStep:
    """For up to `size` queries. It is compiled when it is first used."""

    def __init__(self, model: Forward, size: int) -> None:
        self._model, self.size, self._stride = model, size, store.stride()
        signature = (steps.TOKENS, steps.DRAWS, ints(0))
        self._run = steps.on_cache(model.hparams, self._steps, *signature, jit=True)
        self._draw = direct(graph(steps.draw, steps.LOGITS, steps.DRAWS))
        # XLA would rearrange the matrices again for each concurrent step.
        self._lock = threading.Lock() if isinstance(model, Pinned) and model.packs else contextlib.nullcontext()

    def decode(self, handles: store.Handles, queries: Sequence[batch.Query], count: int = 1) -> steps.Drawn:
        """Takes up to `count` steps, each from the tokens of the one before."""
        tokens, draws = batch.tokens(queries, self.size, self._model.hparams.n_ctx), batch.draws(queries, self.size)
        # Penalties cannot be compiled, so a step that has any is drawn again outside.
        penalises = any(query.row.options.penalises for query in queries)
        count = 1 if penalises else min(count, MOST_STEPS)
        no_history = draws._replace(history=draws.history[:, :0])
        with self._lock:
            *drawn, logits = self._run(handles, tokens, no_history, np.int32(count))
        if penalises:
            drawn = self._draw(logits, draws)
        ids, logprobs = (np.reshape(x, (-1, self.size))[:count] for x in drawn)
        return steps.Drawn(ids, logprobs, logits, draws)

    def _steps(
        self, handles: store.Handles, tokens: batch.Tokens, draws: batch.Draws, count: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        vocabulary = self._model.hparams.n_vocab

        def step(done: tf.Tensor, ids: tf.Tensor, *state: tf.Tensor) -> tuple[tf.Tensor, ...]:
            ids, positions = (tf.ensure_shape(x, [self.size]) for x in (ids, tokens.positions + done))
            fed = batch.Tokens(ids, positions, tokens.tables)
            logits = self._model.logits(steps.feed(self._model, handles, fed, self._stride), jit=True)
            (logits,) = xla.optimization_barrier(sampling.filled(logits))  # or each rule would lay them out again
            drawn = sampling.choose(
                logits, logits, vocabulary, draws.options, draws.keys, draws.indices + done, jit=True
            )
            so_far = (
                xla.dynamic_update_slice(old, new[None], [done, 0]) for old, new in zip(state, drawn, strict=False)
            )
            return done + 1, drawn[0], *so_far, logits

        blank = (tf.zeros([MOST_STEPS, self.size], dtype) for dtype in (tf.int32, tf.float32))
        start = (tf.constant(0), tokens.ids, *blank, sampling.filled(tf.zeros([self.size, vocabulary])))
        unknown = tuple(tf.TensorShape([None] * len(x.shape)) for x in start)
        _, _, ids, logprobs, logits = tf.while_loop(
            lambda done, *_: done < count, step, start, shape_invariants=unknown
        )
        return ids, logprobs, logits[:, :vocabulary]
