"""The graphs that generation runs. Each is traced once for a model, and holds no state."""

import tensorflow as tf

from gpt2_tf import noise, packing, sampling
from gpt2_tf.engine import store
from gpt2_tf.forward import Forward
from gpt2_tf.stages import direct, graph, ints, stage

_FLOATS, _LONGS = tf.TensorSpec([None]), tf.TensorSpec([None], tf.int64)
_OPTIONS = sampling.Sampling(_FLOATS, ints(1), _FLOATS, _FLOATS, _FLOATS, ints(1))


class Steps:
    def __init__(self, model: Forward) -> None:
        self._model, self._heads = model, model.hparams.n_head
        handles = [tf.TensorSpec([], tf.resource)] * (2 * model.hparams.n_layer)
        self.prefill = graph(self._prefill, *packing.PACK_SIGNATURE)
        self.decode = direct(
            graph(self._decode, handles, ints(2), ints(2), _OPTIONS, _LONGS, ints(1), ints(2), ints(1))
        )
        self.best_next = graph(self._best_next, tf.TensorSpec([None, None]), _OPTIONS, ints(2), ints(1), ints(0))
        self.row_keys = graph(noise.row_keys, _LONGS, ints(2), ints(1))

    def _prefill(self, tokens: tf.Tensor, positions: tf.Tensor, reach: tf.Tensor) -> list[tf.Tensor]:
        return packing.run_pack(self._model, tokens, positions, reach, jit=True)[1]

    def _decode(
        self,
        handles: store.Handles,
        tokens: tf.Tensor,
        positions: tf.Tensor,
        options: sampling.Sampling,
        keys: tf.Tensor,
        indices: tf.Tensor,
        history: tf.Tensor,
        lengths: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Feeds `tokens` [slots, queries]; returns the token drawn after each, its log-probability, and the logits."""

        def attend(layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
            pair = handles[2 * layer : 2 * layer + 2]
            return stage(store.attend_stored, jit=True)(pair, q, k, v, positions, self._heads)

        x = self._model.embed(tf.reshape(tokens, [-1]), tf.reshape(positions, [-1]))
        logits = self._model.logits(self._model.hidden_states(x, attend, jit=True)[-1], jit=True)
        return *sampling.sample(logits, options, keys, indices, history, lengths, jit=True), logits

    def _best_next(
        self, logits: tf.Tensor, options: sampling.Sampling, history: tf.Tensor, lengths: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For beams: each row's `count` best penalised log-probabilities, their ids, and the model's own figures."""
        logprobs = tf.nn.log_softmax(logits)
        scores, tokens = tf.math.top_k(sampling.penalise(logprobs, options, history, lengths), count)
        return scores, tokens, tf.gather(logprobs, tokens, batch_dims=1)
