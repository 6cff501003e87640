"""Passes over whole rows of ids, a pack at a time, so that no row pays for a longer neighbour."""

from typing import NamedTuple

import tensorflow as tf

from gpt2_tf import packing
from gpt2_tf.buckets import PACK_TOKENS, token_bucket
from gpt2_tf.model import Model
from gpt2_tf.scoring.passes import CHUNK, score_pack
from gpt2_tf.serving import arrays
from gpt2_tf.serving.wave_cache import WaveCache


class _Pack(NamedTuple):
    cells: tf.Tensor  # the (row, position) of each real token
    inputs: tuple[tf.Tensor, tf.Tensor]  # as `packing.pack` makes them


def _pack(model: Model, ids: tf.Tensor, lengths: tf.Tensor, rows: tf.Tensor, jit: bool) -> _Pack:
    """The first `lengths` of `ids` [rows, longest], for some `rows`."""
    lengths = tf.gather(lengths, rows)
    owners, positions = tf.unstack(arrays.cells(lengths), axis=1)
    cells = tf.stack([tf.gather(rows, owners), positions], axis=1)
    size = _token_bucket(model, tf.size(positions), jit)
    return _Pack(cells, (arrays.extended(tf.gather_nd(ids, cells), size), arrays.extended(positions, size)))


def _token_bucket(model: Model, tokens: tf.Tensor, jit: bool) -> tf.Tensor:
    return arrays.rounded(tokens, token_bucket, max(PACK_TOKENS, model.hparams.n_ctx), jit)


def prefill(model: Model, ids: tf.Tensor, lengths: tf.Tensor, jit: bool) -> WaveCache:
    """The cache of the first `lengths` of each row of `ids`."""

    def add(so_far: WaveCache, rows: tf.Tensor) -> WaveCache:
        cells, inputs = _pack(model, ids, lengths, rows, jit)
        return so_far.filled(cells, lengths, packing.keys_and_values(model, *inputs, jit), model.hparams.n_head)

    blank = WaveCache.blank(model.hparams, tf.size(lengths), arrays.largest(lengths))
    return arrays.fold_runs(lengths, PACK_TOKENS, add, blank)


def logprobs(model: Model, ids: tf.Tensor, scored: tf.Tensor, jit: bool) -> tf.Tensor:
    """[rows, most scored]: the log-probabilities of the `scored` ids that follow each row's first."""

    def add(so_far: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        cells, inputs = _pack(model, ids, scored, rows, jit)
        real, size = tf.shape(cells)[0], tf.size(inputs[0])
        targets = arrays.extended(tf.gather_nd(ids, cells + tf.constant([0, 1])), size)
        return tf.tensor_scatter_nd_update(
            so_far, cells, score_pack(model, *inputs, tf.range(size), targets, jit)[0][:real]
        )

    return arrays.fold_runs(scored, PACK_TOKENS, add, tf.zeros([tf.size(scored), arrays.largest(scored)]))


def last_logits(model: Model, ids: tf.Tensor, lengths: tf.Tensor, jit: bool) -> tf.Tensor:
    """[rows, vocabulary]: the logits after the first `lengths` of `ids`, or zeros where the length is 0."""

    def add(so_far: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        hidden = packing.final_states(model, *_pack(model, ids, lengths, rows, jit).inputs, jit)
        last = tf.cumsum(tf.gather(lengths, rows)) - 1
        last = arrays.extended(last, _token_bucket(model, tf.size(rows), jit))
        return arrays.put(so_far, rows, model.logits(tf.gather(hidden, last), jit)[: tf.size(rows)])

    # Short rows count as longer, so that a pack's logits are no more than a chunk.
    sizes = tf.where(lengths > 0, tf.maximum(lengths, PACK_TOKENS // CHUNK), 0)
    return arrays.fold_runs(sizes, PACK_TOKENS, add, tf.zeros([tf.size(lengths), model.hparams.n_vocab]))
