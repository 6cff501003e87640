"""The graph that scores a pack. Core ops only: the export runs this too."""

import numpy as np
import tensorflow as tf

from gpt2_tf import block, packing
from gpt2_tf.linear import Weights
from gpt2_tf.model import Model
from gpt2_tf.stages import stage

CHUNK = 64  # more tokens than this get their logits for a part of the vocabulary at a time
_LOGITS_IN_A_PART = 2**20  # few enough to stay in the processor's cache


def score_pack(
    model: Model, tokens: tf.Tensor, positions: tf.Tensor, picked: tf.Tensor, targets: tf.Tensor, jit: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The log-probability of each of `targets` after the `picked` token, and whether it was the first choice.

    XLA compiles once for each number of targets, so a compiling caller rounds that up.
    """
    hidden = tf.gather(packing.final_states(model, tokens, positions, jit), picked)
    return stage(_judge, jit)(model.output_weights(), hidden, targets, model.hparams.n_vocab)


def _judge(weights: Weights, hidden: tf.Tensor, targets: tf.Tensor, vocabulary: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Keeps each token's highest logit so far, the sum of exponentials relative to it, and its target's logit."""
    # Read here, since a loop that read variables would tie this shared stage to the first model that called it.
    weights = {name: tf.convert_to_tensor(value) for name, value in weights.items()}
    parts = tf.where(tf.size(targets) > CHUNK, -(-tf.size(targets) // max(1, _LOGITS_IN_A_PART // vocabulary)), 1)
    size = -(-vocabulary // parts)

    def add_part(done: tf.Tensor, highest: tf.Tensor, total: tf.Tensor, own: tf.Tensor) -> tuple[tf.Tensor, ...]:
        first = tf.minimum(done, vocabulary - size)  # so the last part overlaps the one before
        logits = block.output_logits(block.output_part(weights, first, size), hidden)
        logits = tf.where(first + tf.range(size) >= done, logits, -np.inf)
        raised = tf.maximum(highest, tf.reduce_max(logits, axis=1))
        total = total * tf.exp(highest - raised) + tf.reduce_sum(tf.exp(logits - raised[:, None]), axis=1)
        found = tf.gather(logits, tf.clip_by_value(targets - first, 0, size - 1), batch_dims=1)
        return done + size, raised, total, tf.where(targets >= done, found, own)

    zeros = tf.zeros(tf.shape(targets))
    _, highest, total, own = tf.while_loop(
        lambda done, *_: done < vocabulary,
        add_part,
        (0, zeros - np.inf, zeros, zeros),
        shape_invariants=(tf.TensorShape([]), *[tf.TensorShape([None])] * 3),
        parallel_iterations=1,
    )
    return own - highest - tf.math.log(total), own >= highest
