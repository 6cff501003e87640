"""The graph that scores a pack. Core ops only: the export runs this too."""

import tensorflow as tf

from gpt2_tf import packing
from gpt2_tf.model import Model
from gpt2_tf.sampling import logprobs_of
from gpt2_tf.stages import stage

CHUNK = 128  # logits exist for this many tokens at a time


def score_pack(
    model: Model,
    tokens: tf.Tensor,
    positions: tf.Tensor,
    reach: tf.Tensor,
    picked: tf.Tensor,
    targets: tf.Tensor,
    jit: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The log-probability of each of `targets` after the `picked` token, and whether it was the first choice.

    XLA compiles once for each size of chunk, so a compiling caller rounds the number of targets up.
    """
    hidden = tf.gather(packing.run_pack(model, tokens, positions, reach, jit)[0], picked)

    def add_chunk(first: tf.Tensor, *so_far: tf.Tensor) -> tuple[tf.Tensor, ...]:
        rows = slice(first, first + CHUNK)
        new = stage(_judge, jit)(model.logits(hidden[rows], jit), targets[rows])
        return first + CHUNK, *(tf.concat(pair, axis=0) for pair in zip(so_far, new, strict=True))

    _, logprobs, is_greedy = tf.while_loop(
        lambda first, *_: first < tf.size(targets),
        add_chunk,
        (0, tf.zeros([0]), tf.zeros([0], tf.bool)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape([None])),
        parallel_iterations=1,
    )
    return logprobs, is_greedy


def _judge(logits: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return logprobs_of(logits, targets), tf.gather(logits, targets, batch_dims=1) >= tf.reduce_max(logits, axis=1)
