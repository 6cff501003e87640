"""`Encoder`, as a graph of core ops."""

import tensorflow as tf

from gpt2_tf.encoder import BYTE_SYMBOLS, Encoder
from gpt2_tf.serving import words
from gpt2_tf.serving.arrays import fold_runs
from gpt2_tf.serving.merges import Merges

RUN_BYTES = 2**16  # texts are encoded about this many bytes at a time, which bounds the memory


class Vocabulary(tf.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(name="vocabulary")
        self.size, self.end_of_text = len(encoder.token_bytes), encoder.end_of_text
        self.end_marker = "" if self.end_of_text is None else encoder.decode([self.end_of_text])
        self._token_bytes = tf.Variable(encoder.token_bytes, trainable=False)
        self._byte_ids = tf.Variable([encoder.encoder[symbol] for symbol in BYTE_SYMBOLS], trainable=False)
        self._merges = Merges(encoder)
        self._added, self._special = tuple(encoder.added_tokens), tuple(encoder.special_tokens)
        whole = {"": -1} | encoder.added_tokens | encoder.special_tokens  # A table may not be empty.
        keys = [words.WHOLE + token.encode() for token in whole]
        self._whole_ids = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, [*whole.values()]), -1)

    def encode(self, texts: tf.Tensor, allow_special: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The flat ids of `texts`, and how many belong to each."""
        texts = words.repaired(texts)
        whole_tokens = self._added + self._special if allow_special else self._added

        def add(so_far: tuple[tf.Tensor, tf.Tensor], rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            found, owners = words.split(tf.gather(texts, rows), whole_tokens)
            ids, word_of_id = self._merges.apply(*self._unmerged(found))
            row_of_id = tf.gather(rows, tf.gather(owners, word_of_id))
            lengths = tf.math.unsorted_segment_sum(tf.ones_like(ids), row_of_id, tf.size(texts))
            return tf.concat([so_far[0], ids], 0), so_far[1] + lengths

        sizes = tf.strings.length(texts)
        return fold_runs(sizes, RUN_BYTES, add, (tf.zeros([0], tf.int32), tf.zeros_like(sizes)))

    def decode(self, ids: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """The text of the first `lengths` of `ids` [rows, longest]; the others may be anything."""
        real = tf.sequence_mask(lengths, tf.shape(ids)[1])
        return words.repaired(tf.strings.reduce_join(tf.where(real, self.bytes_of(tf.where(real, ids, 0)), ""), 1))

    def bytes_of(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._token_bytes.value(), ids)

    def _unmerged(self, found: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """An id for each byte of the words, or one for a whole added token, and the index of each id's word."""
        whole_ids = self._whole_ids.lookup(found)
        found = tf.where(whole_ids < 0, found, " ")
        owners = tf.repeat(tf.range(tf.size(found)), tf.strings.length(found))
        codes = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(found), tf.uint8), tf.int32)
        whole_ids = tf.gather(whole_ids, owners)
        return tf.where(whole_ids < 0, tf.gather(self._byte_ids.value(), codes), whole_ids), owners
