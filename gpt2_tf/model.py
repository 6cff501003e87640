"""The GPT-2 model: its variables and the one forward pass."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from gpt2_tf import block, padded
from gpt2_tf.errors import GPT2Error
from gpt2_tf.hparams import HParams, default_hparams, variable_shapes
from gpt2_tf.padded import past_shape
from gpt2_tf.stages import graph, ints, stage

__all__ = ["Attend", "HParams", "Model", "default_hparams", "past_shape"]

# (layer, q, k, v) -> context, all [tokens, width]. It owns the layout of the tokens, their mask and any cache.
Attend = Callable[[int, tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]
Derived = TypeVar("Derived")


def _initial_value(name: str, shape: tuple[int, ...]) -> tf.Tensor:
    if name.endswith(("/g", "/b")):
        return tf.fill(shape, float(name.endswith("/g")))
    return tf.random.normal(shape, stddev=0.01 if name == "model/wpe" else 0.02)


def check_finite(outputs: NDArray[np.float32]) -> None:
    if not np.isfinite(outputs).all():
        raise GPT2Error("the model's output is not finite; check its weights for NaN or huge values")


class Model(tf.Module):
    """GPT-2 with random weights, or with `weights`, which is emptied so that memory holds one copy of each."""

    def __init__(self, hparams: HParams, weights: dict[str, NDArray[np.float32]] | None = None) -> None:
        super().__init__(name="model")
        hparams.check()
        if tf.config.get_visible_devices("GPU"):
            # TensorFlow has only this process-wide switch, and TF32 would miss the originals' outputs.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        self.hparams = dataclasses.replace(hparams)
        self.weights = {
            name: tf.Variable(_initial_value(name, shape) if weights is None else weights.pop(name), name=name)
            for name, shape in variable_shapes(hparams).items()
        }
        self._derived = functools.cache(lambda make, *arguments: make(self, *arguments))

    def derived(self, make: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """`make(self, *arguments)`, made once. Graphs are kept here so that they live as long as the variables."""
        return cast(Derived, self._derived(make, *arguments))

    def embed(self, tokens: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """[...] -> [..., width]. Callers check the indices, which XLA would clamp silently."""
        # Gathering from a variable itself would make TensorFlow copy it at every later read.
        wte, wpe = self.weights["model/wte"].value(), self.weights["model/wpe"].value()
        return tf.gather(wte, tokens) + tf.gather(wpe, positions)

    def hidden_states(self, x: tf.Tensor, attend: Attend, jit: bool) -> list[tf.Tensor]:
        """Each block's input, then the final, normalised state, for embeddings `x`; all [tokens, width]."""
        query_scale = (self.hparams.n_embd // self.hparams.n_head) ** -0.5
        states = []
        for layer in range(self.hparams.n_layer):
            states.append(x)
            weights = self._under(f"model/h{layer}/")
            q, k, v = stage(block.before_attention, jit)(weights, x, query_scale)
            x = stage(block.after_attention, jit)(weights, x, attend(layer, q, k, v))
        final = {name: self.weights[f"model/{name}"] for name in ("ln_f/g", "ln_f/b")}
        return [*states, stage(block.norm, jit)(final, "ln_f", x)]

    def logits(self, hidden: tf.Tensor, jit: bool) -> tf.Tensor:
        """[tokens, width] -> [tokens, vocabulary]."""
        return stage(block.output_logits, jit)(self.weights["model/wte"], hidden)

    def __call__(
        self,
        X: Any,
        past: Any = None,
        attention_mask: Any = None,
        *,
        output_hidden_states: bool = False,
        output_attentions: bool = False,
    ) -> dict[str, tf.Tensor]:
        """`logits` [batch, new, vocabulary] and `present` for ids `X` [batch, new], as the original's `model`.

        `attention_mask` [batch, past + new] is 1 at real tokens. On request the result also has `hidden_states`
        [batch, layers + 1, new, width] and `attentions` [batch, layers, heads, new, past + new].
        """
        inputs = padded.checked_inputs(self.hparams, X, past, attention_mask)
        outputs = self.derived(Model._padded_graph, output_hidden_states, output_attentions)(*inputs)
        return padded.with_static_shapes(self.hparams, inputs[0], outputs)

    def _under(self, prefix: str) -> block.Weights:
        return {name.removeprefix(prefix): value for name, value in self.weights.items() if name.startswith(prefix)}

    def _padded_graph(self, with_states: bool, with_weights: bool) -> Callable[..., dict[str, tf.Tensor]]:
        def run(tokens: tf.Tensor, past: tf.Tensor, real: tf.Tensor) -> dict[str, tf.Tensor]:
            batch = padded.PaddedBatch(self.hparams, self.embed, tokens, past, real, with_weights)
            states = self.hidden_states(batch.embeddings, batch.attend, jit=False)
            outputs = {"logits": batch.rows(self.logits(states[-1], jit=False)), "present": tf.stack(batch.present, 1)}
            if with_states:
                outputs["hidden_states"] = tf.stack([batch.rows(state) for state in states], axis=1)
            if with_weights:
                outputs["attentions"] = tf.stack(batch.weights, axis=1)
            return outputs

        return graph(run, ints(2), tf.TensorSpec(past_shape(hparams=self.hparams)), tf.TensorSpec([None] * 2, tf.bool))
