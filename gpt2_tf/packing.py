"""Whole sequences laid end to end with no padding between them, for prefill and scoring."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from gpt2_tf.buckets import token_bucket
from gpt2_tf.forward import Forward
from gpt2_tf.stages import ints, stage
from t2t_attention.common_attention import MASKED, combine_heads, dot_product_attention, split_heads

QUERY_RUNS = 8
SHORT = 128


class Pack(NamedTuple):
    tokens: NDArray[np.int32]
    positions: NDArray[np.int32]  # 0 starts a sequence
    reach: NDArray[np.int32]  # a scalar, at least the longest sequence's length


PACK_SIGNATURE = (ints(1), ints(1), ints(0))


def pack(sequences: Sequence[Sequence[int]]) -> Pack:
    """Joins `sequences` and fills up to a bucket with one-token sequences, which nothing else can see."""
    lengths = [len(sequence) for sequence in sequences]
    size = token_bucket(sum(lengths))
    filler = (0, size - sum(lengths))
    return Pack(
        np.pad(np.concatenate(sequences), filler).astype(np.int32),
        np.pad(np.concatenate([np.arange(length) for length in lengths]), filler).astype(np.int32),
        np.array(SHORT if max(lengths) <= SHORT else size, np.int32),
    )


def run_pack(
    model: Forward, tokens: tf.Tensor, positions: tf.Tensor, reach: tf.Tensor, jit: bool
) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The final hidden state, and keys, then values, for each layer; all [tokens, width]."""
    vectors = []

    def attend(layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
        vectors.extend([k, v])
        return stage(_attend_packed, jit)(q, k, v, positions, reach, model.hparams.n_head)

    return model.hidden_states(model.embed(tokens, positions), attend, jit)[-1], vectors


def _attend_packed(
    q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, positions: tf.Tensor, reach: tf.Tensor, heads: int
) -> tf.Tensor:
    """Causal attention within each sequence; all of [tokens, width]. XLA compiles once for each value of `reach`."""
    q, k, v = (split_heads(x[None], heads) for x in (q, k, v))  # [1, heads, tokens, head width]
    size = tf.size(positions)
    index = tf.range(size)
    start = index - positions
    run = tf.maximum(SHORT, (size + QUERY_RUNS - 1) // QUERY_RUNS)
    contexts = []
    # A run of queries reads only the keys that it could see, which halves the work on long texts and more on short.
    for number in range(QUERY_RUNS):
        queries = slice(number * run, (number + 1) * run)
        keys = slice(tf.clip_by_value(queries.start - reach, 0, size - 1), queries.stop)
        visible = (start[queries, None] <= index[keys]) & (index[keys] <= index[queries, None])
        bias = tf.where(visible, 0.0, MASKED)[None, None]
        contexts.append(dot_product_attention(q[:, :, queries], k[:, :, keys], v[:, :, keys], bias))
    return combine_heads(tf.concat(contexts, axis=2))[0]
