"""The GPT-2 model: its variables, and the original's way to call it."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from gpt2_tf import padded
from gpt2_tf.errors import GPT2Error
from gpt2_tf.forward import Forward
from gpt2_tf.hparams import HParams, default_hparams, variable_shapes
from gpt2_tf.options import checked_precision, checked_switch
from gpt2_tf.padded import past_shape
from gpt2_tf.precision import converted
from gpt2_tf.stages import graph, ints

__all__ = ["HParams", "Model", "default_hparams", "past_shape"]

Derived = TypeVar("Derived")

NOT_FINITE = "the model's output is not finite; check its weights for NaN or huge values"


def _initial_value(name: str, shape: tuple[int, ...]) -> tf.Tensor:
    if name.endswith(("/g", "/b")):
        return tf.fill(shape, float(name.endswith("/g")))
    return tf.random.normal(shape, stddev=0.01 if name == "model/wpe" else 0.02)


def check_finite(outputs: NDArray[np.float32]) -> None:
    if not np.isfinite(outputs).all():
        raise GPT2Error(NOT_FINITE)


class Model(Forward, tf.Module):
    """GPT-2 with random weights, or with `weights`, which is emptied so that memory holds one copy of each."""

    def __init__(
        self,
        hparams: HParams,
        weights: dict[str, NDArray[np.float32]] | None = None,
        precision: str = "float32",
        drafts: bool = True,
    ) -> None:
        tf.Module.__init__(self, name="model")
        hparams.check()
        self.precision, self.drafts = checked_precision(precision), checked_switch("drafts", drafts)
        if tf.config.get_visible_devices("GPU"):
            # TensorFlow has only this process-wide switch, and TF32 would miss the originals' outputs.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        if weights is None:
            weights = {name: _initial_value(name, shape) for name, shape in variable_shapes(hparams).items()}
        # Running an op, unlike making a constant, lets TensorFlow free its working copy of each array at once.
        tensors = {name: tf.identity(weights.pop(name)) for name in variable_shapes(hparams)}
        variables = {
            name: tf.Variable(value, trainable=precision == "float32", name=name)
            for name, value in converted(tensors, precision)
        }
        Forward.__init__(self, dataclasses.replace(hparams), variables)
        self._derived = functools.cache(lambda make, *arguments: make(self, *arguments))

    def derived(self, make: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """`make(self, *arguments)`, made once. Graphs are kept here so that they live as long as the variables."""
        return cast(Derived, self._derived(make, *arguments))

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

    def _padded_graph(self, with_states: bool, with_weights: bool) -> Callable[..., dict[str, tf.Tensor]]:
        def run(tokens: tf.Tensor, past: tf.Tensor, real: tf.Tensor) -> dict[str, tf.Tensor]:
            batch = padded.PaddedBatch(self.hparams, self.embed, tokens, past, real, with_weights)
            jit = self.precision != "float32"  # only XLA has the mixed-type matmul
            states = self.hidden_states(batch.embeddings, batch.attend, jit)
            outputs = {"logits": batch.rows(self.logits(states[-1], jit)), "present": tf.stack(batch.present, 1)}
            if with_states:
                outputs["hidden_states"] = tf.stack([batch.rows(state) for state in states], axis=1)
            if with_weights:
                outputs["attentions"] = tf.stack(batch.weights, axis=1)
            return outputs

        return graph(run, ints(2), tf.TensorSpec(past_shape(hparams=self.hparams)), tf.TensorSpec([None] * 2, tf.bool))
