"""The decode loop. Rows of similar length run together as a wave, one wave after another."""

from typing import NamedTuple

import tensorflow as tf

from gpt2_tf import noise, sampling
from gpt2_tf.buckets import length_bucket, row_bucket
from gpt2_tf.cache import cells_within
from gpt2_tf.model import Model
from gpt2_tf.serving import arrays, passes
from gpt2_tf.serving.transcripts import Transcripts
from gpt2_tf.serving.vocabulary import Vocabulary
from gpt2_tf.serving.wave_cache import WaveCache

WAVE_ROWS = 64
MAX_SPREAD = 256  # every row pays for attention over the longest, so rows further apart than this run apart
HEADROOM = 32  # a cache that must grow makes room for at least this many more tokens
CACHE_BYTES = 2**30  # for each request, and a server runs several at once


class Rows(NamedTuple):
    """Every field has the rows as its first axis."""

    ids: tf.Tensor  # the prompt, the new tokens, then zeros
    length: tf.Tensor
    prompt_length: tf.Tensor
    final_length: tf.Tensor
    options: sampling.Sampling
    keys: tf.Tensor
    transcripts: Transcripts
    finite: tf.Tensor

    @property
    def running(self) -> tf.Tensor:
        return (self.length < self.final_length) & ~self.transcripts.stopped & self.finite

    def new_ids(self, kept: tf.Tensor) -> tf.Tensor:
        """[rows, longest kept]: the first `kept` new tokens of each row."""
        widths = tf.fill(tf.shape(kept), tf.shape(self.ids)[1])
        return arrays.padded(tf.reshape(self.ids, [-1]), widths, self.prompt_length, kept)


class Decoder:
    def __init__(self, model: Model, vocabulary: Vocabulary, jit: bool) -> None:
        self._model, self._hparams, self._vocabulary, self._jit = model, model.hparams, vocabulary, jit

    def generate(
        self,
        prompts: tf.Tensor,
        lengths: tf.Tensor,
        max_new_tokens: tf.Tensor,
        options: sampling.Sampling,
        seeds: tf.Tensor,
        transcripts: Transcripts,
    ) -> Rows:
        """Continues `prompts` [rows, longest]. A row with no new tokens to make is never looked at."""
        # The last token is predicted from a full window.
        final = lengths + tf.minimum(max_new_tokens, self._hparams.n_ctx + 1 - lengths)
        ids = tf.pad(prompts, [[0, 0], [0, arrays.largest(final) - tf.shape(prompts)[1]]])
        keys = noise.row_keys(seeds, prompts, lengths)
        rows = Rows(ids, lengths, lengths, final, options, keys, transcripts, tf.ones_like(lengths, tf.bool))
        return arrays.loop(lambda rows: tf.reduce_any(rows.running), self._run_wave, rows)

    def _next_wave(self, rows: Rows) -> tf.Tensor:
        """The shortest rows that still run, as many as fit together."""
        waiting = arrays.indices_of(rows.running)
        waiting = tf.gather(waiting, tf.argsort(tf.gather(rows.length, waiting), stable=True))[:WAVE_ROWS]
        lengths, finals = tf.gather(rows.length, waiting), tf.gather(rows.final_length, waiting)
        counts = tf.range(tf.size(waiting)) + 1
        longest = tf.reduce_max(tf.where(tf.sequence_mask(counts), finals, 0), axis=1)
        max_cells = cells_within(CACHE_BYTES, self._hparams)
        fits = (lengths - lengths[0] <= MAX_SPREAD) & (self._slots(counts) * self._columns(longest - 1) <= max_cells)
        return waiting[: tf.maximum(arrays.count(fits), 1)]

    def _slots(self, rows: tf.Tensor) -> tf.Tensor:
        return arrays.rounded(rows, row_bucket, WAVE_ROWS, self._jit)

    def _columns(self, tokens: tf.Tensor) -> tf.Tensor:
        window = self._hparams.n_ctx
        return arrays.rounded(tokens, lambda size: length_bucket(size, window), window, self._jit)

    def _run_wave(self, rows: Rows) -> Rows:
        members = self._next_wave(rows)
        # The last token is left to the first step, so that prefill needs no logits.
        stored = passes.prefill(
            self._model, tf.gather(rows.ids, members), tf.gather(rows.length, members) - 1, self._jit
        )

        def more(state: tuple[Rows, tf.Tensor, WaveCache]) -> tf.Tensor:
            return tf.reduce_any(tf.gather(state[0].running, state[1]))

        return arrays.loop(more, lambda state: self._run_stretch(*state), (rows, members, stored))[0]

    def _run_stretch(self, rows: Rows, members: tf.Tensor, stored: WaveCache) -> tuple[Rows, tf.Tensor, WaveCache]:
        """Drops the `members` that ended, then steps until the cache is full or has become too large."""
        slots = arrays.indices_of(tf.gather(rows.running, members))
        size = tf.size(slots)
        # Slots that only fill the bucket copy the first row, and never run.
        slots = tf.pad(slots, [[0, self._slots(size) - size]], constant_values=slots[0])
        members = tf.gather(members, slots)
        seated = tf.nest.map_structure(lambda field: tf.gather(field, members), rows)
        seated = seated._replace(final_length=tf.where(tf.range(tf.size(slots)) < size, seated.final_length, 0))
        longest = tf.reduce_max(seated.length)
        room = self._columns(tf.minimum(longest + HEADROOM, tf.reduce_max(seated.final_length) - 1))
        stored = stored.resized(slots, longest - 1, room)

        def more(state: tuple[Rows, WaveCache]) -> tf.Tensor:
            return (2 * arrays.count(state[0].running) > size) & (state[1].used < room)

        seated, stored = arrays.loop(more, lambda state: self._step(*state), (seated, stored))
        members = members[:size]
        rows = tf.nest.map_structure(lambda old, new: arrays.put(old, members, new[:size]), rows, seated)
        return rows, members, stored

    def _step(self, rows: Rows, stored: WaveCache) -> tuple[Rows, WaveCache]:
        model, jit, running = self._model, self._jit, rows.running
        positions = tf.where(running, rows.length - 1, 0)
        attend, stored = stored.step(positions, self._hparams.n_head, jit)
        x = model.embed(tf.gather(rows.ids, positions, batch_dims=1), positions)
        logits = model.logits(model.hidden_states(x, attend, jit)[-1], jit)
        made = rows.length - rows.prompt_length
        tokens, logprobs = sampling.sample(logits, rows.options, rows.keys, made, rows.ids, rows.length, jit)
        finite = tf.math.is_finite(logprobs)
        tokens = tf.where(finite, tokens, 0)
        at_end = tf.equal(tf.range(tf.shape(rows.ids)[1]), rows.length[:, None])
        transcripts = rows.transcripts.add(self._vocabulary, tokens)
        after = rows._replace(
            ids=tf.where(at_end, tokens[:, None], rows.ids),
            length=rows.length + 1,
            transcripts=transcripts,
            finite=finite,
        )

        def advanced(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
            return old if new is old else tf.where(running if new.shape.rank == 1 else running[:, None], new, old)

        return tf.nest.map_structure(advanced, after, rows), stored
