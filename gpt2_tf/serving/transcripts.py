"""`engine.transcript.Transcript`, as a graph for many rows: notices where each row's text stops."""

from typing import NamedTuple, Self

import tensorflow as tf

from gpt2_tf.serving.arrays import largest
from gpt2_tf.serving.vocabulary import Vocabulary
from gpt2_tf.serving.words import repaired

NOWHERE = 2**31 - 1
_REPLACEMENT_BYTES = 3  # U+FFFD in UTF-8
_LONGEST_UNFINISHED = 3


class Transcripts(NamedTuple):
    stops: tf.Tensor  # [rows, stops], valid UTF-8; an empty one never matches
    end_id: tf.Tensor  # -1 for none
    raw: tf.Tensor  # the new tokens' bytes
    cut: tf.Tensor  # where in the repaired bytes the earliest stop begins
    stopped: tf.Tensor

    @classmethod
    def begin(cls, vocabulary: Vocabulary, stops: tf.Tensor, ignore_eos: bool) -> Self:
        rows = tf.shape(stops)[:1]
        end_id = -1 if ignore_eos or vocabulary.end_of_text is None else vocabulary.end_of_text
        spelled_out = tf.fill(rows, "" if ignore_eos else vocabulary.end_marker)
        stops = tf.concat([stops, spelled_out[:, None]], axis=1)
        return cls(stops, *(tf.fill(rows, value) for value in (end_id, "", NOWHERE, False)))

    def add(self, vocabulary: Vocabulary, tokens: tf.Tensor) -> Self:
        """Takes one more token for each row. The result is meaningless for a row that has stopped."""
        ended = tf.equal(tokens, self.end_id)
        new = tf.where(ended, "", vocabulary.bytes_of(tokens))
        raw = self.raw + new
        text = repaired(raw)
        settled = tf.strings.length(text) - tf.where(_ends_unfinished(raw), _REPLACEMENT_BYTES, 0)
        recent = _REPLACEMENT_BYTES * (largest(tf.strings.length(new)) + 1)
        cut = self._earliest_stop(text, settled, recent)
        return self._replace(raw=raw, cut=cut, stopped=ended | (cut < NOWHERE))

    def close(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each row's text and whether it stopped. An unfinished character now counts, as U+FFFD."""
        text = repaired(self.raw)
        size = tf.strings.length(text)
        cut = tf.where(self.cut < NOWHERE, self.cut, self._earliest_stop(text, size, 1))
        return tf.strings.substr(text, tf.zeros_like(cut), tf.minimum(cut, size)), self.stopped | (cut < NOWHERE)

    def _earliest_stop(self, text: tf.Tensor, size: tf.Tensor, recent: tf.Tensor) -> tf.Tensor:
        """Where the first stop begins, of those that end within the last `recent` of the first `size` bytes."""
        lengths = tf.strings.length(self.stops)[:, :, None]
        starts = size[:, None, None] - tf.range(recent) - lengths  # [rows, stops, recent]
        # Broadcasting copies strings, so it is given only the end of each text.
        skipped = tf.maximum(size - recent - largest(lengths), 0)
        tails = tf.strings.substr(text, skipped, size - skipped)
        candidates = tf.strings.substr(
            tf.broadcast_to(tails[:, None, None], tf.shape(starts)),
            tf.maximum(starts - skipped[:, None, None], 0),
            tf.broadcast_to(lengths, tf.shape(starts)),
        )
        found = tf.equal(candidates, self.stops[:, :, None]) & (starts >= 0) & (lengths > 0)
        return tf.reduce_min(tf.where(found, starts, NOWHERE), axis=[1, 2])


def _ends_unfinished(raw: tf.Tensor) -> tf.Tensor:
    """Whether a further byte could belong to the last character. One of the two tried suits any first byte."""
    kept = tf.minimum(tf.strings.length(raw), _LONGEST_UNFINISHED)
    tails = tf.strings.substr(raw, -kept, kept)[:, None] + tf.constant([b"", b"\x80", b"\xa0"])
    characters = tf.strings.length(repaired(tails), unit="UTF8_CHAR")
    return tf.reduce_any(tf.equal(characters[:, 1:], characters[:, :1]), axis=1)
