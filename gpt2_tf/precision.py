"""Turns a checkpoint's float32 weights into those of a bfloat16 or int8 model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gpt2_tf import linear
from gpt2_tf.stages import stage

# A reduced model has these two in place of wte, so nobody can assign wte and leave its reduced copy behind.
EMBEDDING, OUTPUT = "model/embedding", "output"
_IDS_AT_A_TIME = 4096  # TensorFlow keeps its working memory, which for all of wte would be twice its size


def converted(weights: dict[str, Any], precision: str) -> Iterator[tuple[str, Any]]:
    """Empties `weights` as it goes. Only the matrices are reduced."""
    if precision != "float32":
        yield from _named(f"model/{OUTPUT}", _output(weights["model/wte"], weights["model/ln_f/g"], precision))
        yield EMBEDDING, weights.pop("model/wte")
    for name in list(weights):
        value = weights.pop(name)
        if precision != "float32" and name.endswith("/w"):
            yield from _named(name.removesuffix("/w"), stage(linear.reduced, jit=True)(value, precision))
        else:
            yield name, value


def _output(wte: Any, gain: Any, precision: str) -> dict[str, tf.Tensor]:
    """A few channels of the last state are huge, and rounding beside them would drown the rest.

    So the state is divided by its norm's largest gains, and what all embeddings have in common stays float32.
    """
    divisor = tf.maximum(tf.abs(gain), max(float(np.median(np.abs(gain))), 1e-6))
    mean = tf.reduce_mean(wte, axis=0)
    parts = [
        stage(_reduced_output, jit=True)(wte[first : first + _IDS_AT_A_TIME], mean, divisor, precision)
        for first in range(0, wte.shape[0], _IDS_AT_A_TIME)
    ]
    whole = {name: tf.concat([part[name] for part in parts], axis=-1) for name in parts[0]}
    return whole | {"divisor": divisor, "mean": mean}


def _reduced_output(wte: Any, mean: tf.Tensor, divisor: tf.Tensor, precision: str) -> dict[str, tf.Tensor]:
    return linear.reduced(tf.transpose((wte - mean) * divisor)[None], precision)


def _named(scope: str, parts: dict[str, tf.Tensor]) -> Iterator[tuple[str, tf.Tensor]]:
    return ((f"{scope}/{name}", value) for name, value in parts.items())
