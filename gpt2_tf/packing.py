"""Whole sequences laid end to end with no padding between them, for prefill and scoring."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from gpt2_tf.buckets import token_bucket
from gpt2_tf.forward import Attend, Forward
from gpt2_tf.stages import ints, stage
from t2t_attention.common_attention import MASKED, combine_heads, dot_product_attention, split_heads

QUERY_RUNS = 8
SHORT = 128
MOST_HEADS = 5  # over long texts, the scores of more at a time would leave the processor's cache


class Pack(NamedTuple):
    tokens: NDArray[np.int32]
    positions: NDArray[np.int32]  # 0 starts a sequence


PACK_SIGNATURE = (ints(1), ints(1))


def pack(sequences: Sequence[Sequence[int]]) -> Pack:
    """Joins `sequences` and fills up to a bucket with one-token sequences, which nothing else can see."""
    lengths = [len(sequence) for sequence in sequences]
    filler = (0, token_bucket(sum(lengths)) - sum(lengths))
    return Pack(
        np.pad(np.concatenate(sequences), filler).astype(np.int32),
        np.pad(np.concatenate([np.arange(length) for length in lengths]), filler).astype(np.int32),
    )


def final_states(model: Forward, tokens: tf.Tensor, positions: tf.Tensor, jit: bool) -> tf.Tensor:
    """[tokens, width]."""
    return model.hidden_states(model.embed(tokens, positions), _attention(model, positions, jit), jit)[-1]


def keys_and_values(model: Forward, tokens: tf.Tensor, positions: tf.Tensor, jit: bool) -> list[tf.Tensor]:
    """Keys, then values, for each layer; all [tokens, width]. Most of the last block is never run."""
    vectors, attend = [], _attention(model, positions, jit)

    def keep(layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor | None:
        vectors.extend([k, v])
        return attend(layer, q, k, v) if layer + 1 < model.hparams.n_layer else None

    model.hidden_states(model.embed(tokens, positions), keep, jit)
    return vectors


def _attention(model: Forward, positions: tf.Tensor, jit: bool) -> Attend:
    last, size = tf.reduce_max(positions), tf.size(positions)
    reach = tf.where(last < SHORT, SHORT, tf.where(last < 2 * SHORT, tf.minimum(2 * SHORT, size), size))
    return lambda _, q, k, v: stage(_attend_packed, jit)(q, k, v, positions, reach, model.hparams.n_head)


def _attend_packed(
    q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, positions: tf.Tensor, reach: tf.Tensor, heads: int
) -> tf.Tensor:
    """Causal attention within sequences of up to `reach` tokens; all of [tokens, width]. XLA compiles each `reach`."""
    size = tf.size(positions)
    together = max(count for count in range(1, MOST_HEADS + 1) if heads % count == 0)
    groups = tf.where(reach > 2 * SHORT, heads // together, 1)
    # [groups, 1, heads in a group, tokens, head width]
    q, k, v = (tf.reshape(split_heads(x[None], heads), [groups, 1, heads // groups, size, -1]) for x in (q, k, v))

    def add_group(group: tf.Tensor, contexts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        context = _attend_in_runs(tf.gather(q, group), tf.gather(k, group), tf.gather(v, group), positions, reach)
        return group + 1, tf.tensor_scatter_nd_update(contexts, [[group]], context[None])

    start = (0, tf.zeros_like(q))
    contexts = tf.while_loop(lambda group, _: group < groups, add_group, start, parallel_iterations=1)[1]
    return combine_heads(tf.reshape(contexts, [1, heads, size, -1]))[0]


def _attend_in_runs(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, positions: tf.Tensor, reach: tf.Tensor) -> tf.Tensor:
    """A run of queries reads only the keys that it could see, which halves the work on long texts and more on short."""
    size = tf.size(positions)
    index = tf.range(size)
    start = index - positions
    run = tf.maximum(SHORT, (size + QUERY_RUNS - 1) // QUERY_RUNS)
    contexts = []
    for number in range(QUERY_RUNS):
        queries = slice(number * run, (number + 1) * run)
        keys = slice(tf.clip_by_value(queries.start - reach, 0, size - 1), queries.stop)
        visible = (start[queries, None] <= index[keys]) & (index[keys] <= index[queries, None])
        bias = tf.where(visible, 0.0, MASKED)[None, None]
        contexts.append(dot_product_attention(q[:, :, queries], k[:, :, keys], v[:, :, keys], bias))
    return tf.concat(contexts, axis=2)
