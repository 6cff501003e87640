"""Byte-pair merging of many words at once, in rounds.

Joining only each word's best-ranked pair would take a round for every rank in a long word. A round here joins every
pair that no better merge could still take a token from. Such a merge would need a better pair nearby, no further away
than the longest partner that the token has at a better rank.
"""

import collections

import tensorflow as tf

from gpt2_tf.encoder import Encoder
from gpt2_tf.serving.arrays import indices_of, loop

Tokens = tuple[tf.Tensor, tf.Tensor]  # ids, and the index of each one's word


class Merges(tf.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(name="merges")
        ids, merges = encoder.encoder, encoder.merges
        self._vocabulary, self._unlisted = len(ids), len(merges)
        # A table may not be empty, and the arrays need a place for an unlisted pair.
        pairs = [ids[left] * len(ids) + ids[right] for left, right in merges] + [-1]
        self._ranks = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(tf.constant(pairs, tf.int64), tf.range(len(pairs))), self._unlisted
        )
        self._merged = tf.Variable([ids[left + right] for left, right in merges] + [0], trainable=False)
        levels = [*_reach_levels(merges), (0, 0)]
        self._levels, self._top_level = tf.Variable(levels, trainable=False), max(map(max, levels))
        made_at = {left + right: rank for rank, (left, right) in enumerate(merges)}
        self._in_training_order = all(made_at.get(part, -1) < rank for rank, pair in enumerate(merges) for part in pair)

    def apply(self, ids: tf.Tensor, words: tf.Tensor) -> Tokens:
        """Merges the flat `ids` within each of their `words`, as `Encoder` does."""

        def join(state: tuple[Tokens, tf.Tensor]) -> tuple[Tokens, tf.Tensor]:
            (ids, words), ranks = state
            chosen = self._chosen(ranks, words)
            ids = tf.where(chosen, tf.gather(self._merged.value(), ranks), ids)
            kept = indices_of(~_shifted(chosen, 1, False))
            tokens = tf.gather(ids, kept), tf.gather(words, kept)
            return tokens, self._ranks_of(*tokens)

        start = (ids, words), self._ranks_of(ids, words)
        return loop(lambda state: tf.reduce_any(state[1] < self._unlisted), join, start)[0]

    def _ranks_of(self, ids: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        """The rank of each token with the next."""
        wide = tf.cast(ids, tf.int64)
        ranks = self._ranks.lookup(wide * self._vocabulary + _shifted(wide, -1, 0))
        return tf.where(tf.equal(words, _shifted(words, -1, -1)), ranks, self._unlisted)

    def _chosen(self, ranks: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        if self._in_training_order:
            levels = tf.gather(self._levels.value(), ranks)
            rivals = tf.minimum(self._best_near(ranks, levels[:, 0], 1), self._best_near(ranks, levels[:, 1], -1))
        else:  # A merge can then make a better pair than its own, so nothing short of the word is safe.
            rivals = tf.gather(tf.math.segment_min(ranks, words), words)
        safe = (ranks <= rivals) & (ranks < self._unlisted)
        # Equal neighbouring pairs overlap. Every other one is joined, once it is certain where their run begins.
        begins = tf.not_equal(ranks, _shifted(ranks, 1, -1))
        first = tf.gather(indices_of(begins), tf.cumsum(tf.cast(begins, tf.int32)) - 1)
        return safe & tf.gather(safe, first) & tf.equal((tf.range(tf.size(ranks)) - first) % 2, 0)

    def _best_near(self, ranks: tf.Tensor, levels: tf.Tensor, side: int) -> tf.Tensor:
        """The best rank among the 2 ** `levels` pairs before each one, or after it if `side` is -1."""
        best = window = _shifted(ranks, side, self._unlisted)
        for level in range(self._top_level):
            window = tf.minimum(window, _shifted(window, side * 2**level, self._unlisted))
            best = tf.where(levels > level, window, best)
        return best


def _reach_levels(merges: list[tuple[str, str]]) -> list[tuple[int, int]]:
    """For each merge, the log of the longest partner so far before its left token and after its right one."""
    before: dict[str, int] = collections.defaultdict(int)
    after: dict[str, int] = collections.defaultdict(int)
    levels = []
    for left, right in merges:
        before[right] = max(before[right], (len(left) - 1).bit_length())
        after[left] = max(after[left], (len(right) - 1).bit_length())
        levels.append((before[left], after[right]))
    return levels


def _shifted(values: tf.Tensor, by: int, filler: int) -> tf.Tensor:
    """`values` moved `by` places towards the end."""
    fill = tf.constant(filler, values.dtype, [abs(by)])
    return tf.concat([fill, values], 0)[:-by] if by > 0 else tf.concat([values, fill], 0)[-by:]
