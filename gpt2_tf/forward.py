"""The one forward pass, over flat tokens."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from gpt2_tf import block
from gpt2_tf.hparams import HParams
from gpt2_tf.linear import Weights
from gpt2_tf.precision import EMBEDDING, OUTPUT
from gpt2_tf.stages import stage

# (layer, q, k, v) -> context, all [tokens, width]. It owns the layout of the tokens, their mask and any cache.
# One that needs nothing further from the pass returns None.
Attend = Callable[[int, tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor | None]


class Forward:
    def __init__(self, hparams: HParams, weights: dict[str, Any]) -> None:
        self.hparams, self.weights = hparams, weights

    def embed(self, tokens: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """[...] -> [..., width]. Callers check the indices, which XLA would clamp silently."""
        names = (EMBEDDING if EMBEDDING in self.weights else "model/wte", "model/wpe")
        # Gathering from a variable itself would make TensorFlow copy it at every later read.
        wte, wpe = (tf.convert_to_tensor(self.weights[name]) for name in names)
        return tf.gather(wte, tokens) + tf.gather(wpe, positions)

    def hidden_states(self, x: tf.Tensor, attend: Attend, jit: bool) -> list[tf.Tensor]:
        """Each block's input, then the final, normalised state, for embeddings `x`; all [tokens, width]."""
        query_scale = (self.hparams.n_embd // self.hparams.n_head) ** -0.5
        before, after = stage(block.before_attention, jit), stage(block.after_attention, jit)
        states = []
        for layer in range(self.hparams.n_layer):
            states.append(x)
            q, k, v = before(self._weights(layer, "ln_1", "attn/c_attn"), x, query_scale)
            if (context := attend(layer, q, k, v)) is None:
                return states
            context.set_shape([x.shape[0], None])
            x = after(self._weights(layer, "attn/c_proj", "ln_2", "mlp"), x, context)
        return [*states, stage(block.norm, jit)(self._weights(None, "ln_f"), "ln_f", x)]

    def logits(self, hidden: tf.Tensor, jit: bool) -> tf.Tensor:
        """[tokens, width] -> [tokens, vocabulary]."""
        return stage(block.output_logits, jit)(self.output_weights(), hidden)

    def output_weights(self) -> Weights:
        return self._weights(None, "wte", OUTPUT)

    def _weights(self, layer: int | None, *parts: str) -> Weights:
        """Those of some `parts` of a block, or of the model outside its blocks, under their short names."""
        scope = "model/" if layer is None else f"model/h{layer}/"
        wanted = tuple(scope + part for part in parts)
        return {name.removeprefix(scope): value for name, value in self.weights.items() if name.startswith(wanted)}
