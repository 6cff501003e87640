"""From logits [rows, vocabulary] and options for each row to tokens. Core ops only: the export runs this too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from gpt2_tf import noise
from gpt2_tf.stages import stage

GROUP = 256  # ids are drawn as a group of this many, then an id within it
SMALL_K = 64  # up to here a partial sort finds the k-th logit faster than bisection
_SORTED_GROUP = 32


class Sampling(NamedTuple):
    """Options as tensors of [rows]; `top_k` and `no_repeat_ngram_size` are int32, the rest float32."""

    temperature: tf.Tensor
    top_k: tf.Tensor
    top_p: tf.Tensor
    min_p: tf.Tensor
    repetition_penalty: tf.Tensor
    no_repeat_ngram_size: tf.Tensor


def sample(
    logits: tf.Tensor,
    options: Sampling,
    keys: tf.Tensor,
    indices: tf.Tensor,
    history: tf.Tensor,
    lengths: tf.Tensor,
    jit: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each row's next token and the model's own log-probability of it.

    `keys` come from `noise.row_keys`, and `indices` count each row's new tokens so far. `history` and `lengths` are
    as for `penalise`.
    """
    scores = _if_any(
        tf.not_equal(options.repetition_penalty, 1) | (options.no_repeat_ngram_size > 0),
        lambda: penalise(logits, options, history, lengths),
        logits,
    )
    return choose(logits, scores, tf.shape(logits)[1], options, keys, indices, jit)


def choose(
    logits: tf.Tensor,
    scores: tf.Tensor,
    vocabulary: tf.Tensor,
    options: Sampling,
    keys: tf.Tensor,
    indices: tf.Tensor,
    jit: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    """`sample`, given the `scores` that the penalties leave. Unlike those, all of this can be compiled.

    Both may be `filled` past the `vocabulary`.
    """
    # Each branch holds a stage of its own, so that XLA compiles only the rules that are in use.
    random = options.temperature > 0
    floor = tf.fill(tf.shape(options.temperature), -np.inf)
    small_k, large_k = (options.top_k > 0) & (options.top_k <= SMALL_K), options.top_k > SMALL_K
    floor = _raised(floor, random & small_k, lambda: stage(_small_top_k_floor, jit)(scores, options.top_k))
    floor = _raised(floor, random & large_k, lambda: stage(top_k_floor, jit)(scores, options.top_k))
    floor = _raised(
        floor,
        random & (options.top_p < 1),
        lambda: stage(top_p_floor, jit)(scores, floor, options.temperature, options.top_p),
    )
    return stage(_draw, jit)(logits, scores, vocabulary, floor, options.temperature, options.min_p, keys, indices)


def penalise(scores: tf.Tensor, options: Sampling, history: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Applies the repetition penalty and the n-gram ban, given the first `lengths` ids of `history` [rows, longest].

    It is left uncompiled: histories have every length, and only their ids are touched.
    """
    known = tf.range(tf.shape(history)[1]) < lengths[:, None]
    rows = tf.broadcast_to(tf.range(tf.shape(history)[0])[:, None], tf.shape(history))
    places = tf.stack([rows, history], axis=-1)

    seen = tf.gather_nd(places, tf.where(known))
    values, penalty = tf.gather_nd(scores, seen), tf.gather(options.repetition_penalty, seen[:, 0])
    scores = tf.tensor_scatter_nd_update(scores, seen, tf.where(values < 0, values * penalty, values / penalty))

    banned = tf.gather_nd(places, tf.where(known & _ends_repeat(history, lengths, options.no_repeat_ngram_size)))
    allowed = tf.tensor_scatter_nd_update(scores, banned, tf.fill(tf.shape(banned)[:1], -np.inf))
    # With every id banned there would be nothing to draw, so such a row's ban is lifted.
    return tf.where(tf.reduce_max(allowed, axis=1, keepdims=True) > -np.inf, allowed, scores)


def top_k_floor(scores: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
    """The k-th highest score of each row, or -inf where there are fewer."""
    return _crossing(scores, tf.ones_like(scores), tf.cast(k, tf.float32) - 0.5)


def top_p_floor(scores: tf.Tensor, floor: tf.Tensor, temperature: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    """The lowest score that top-p keeps, of those from `floor` up. The token that crosses p is dropped."""
    top = tf.reduce_max(scores, axis=1)
    weights = _weights(scores, top[:, None], floor[:, None], temperature[:, None])
    allowance = p * tf.reduce_sum(weights, axis=1)
    crossing = _crossing(scores, weights, allowance)
    above, tied = scores > crossing[:, None], tf.equal(scores, crossing[:, None])
    # Tokens that tie are all kept if the first of them fits.
    first_fits = _total(weights, above) + tf.reduce_max(tf.where(tied, weights, 0.0), axis=1) <= allowance
    lowest_above = tf.reduce_min(tf.where(above, scores, np.inf), axis=1)
    return tf.minimum(tf.where(first_fits, crossing, lowest_above), top)


def filled(scores: tf.Tensor, size: int = GROUP) -> tf.Tensor:
    """With ids that are never drawn, up to a multiple of `size`."""
    return tf.pad(scores, [[0, 0], [0, -tf.shape(scores)[1] % size]], constant_values=-np.inf)


def _if_any(wanted: tf.Tensor, compute: Callable[[], tf.Tensor], otherwise: tf.Tensor) -> tf.Tensor:
    return tf.cond(tf.reduce_any(wanted), compute, lambda: otherwise)


def _raised(floor: tf.Tensor, wanted: tf.Tensor, rule: Callable[[], tf.Tensor]) -> tf.Tensor:
    return _if_any(wanted, lambda: tf.where(wanted, tf.maximum(floor, rule()), floor), floor)


def _small_top_k_floor(scores: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
    """The highest scores lie in the groups with the highest maxima, so only those are sorted."""

    def highest(x: tf.Tensor) -> Any:
        return tf.math.top_k(x, tf.minimum(SMALL_K, tf.shape(x)[1]))

    grouped = _grouped(scores, _SORTED_GROUP)
    candidates = tf.gather(grouped, highest(tf.reduce_max(grouped, axis=2)).indices, batch_dims=1)
    best = highest(tf.reshape(candidates, [tf.shape(scores)[0], -1])).values
    return tf.gather(best, tf.clip_by_value(k, 1, tf.shape(best)[1]) - 1, batch_dims=1)


def _grouped(scores: tf.Tensor, size: int) -> tf.Tensor:
    """[rows, groups, size]."""
    return tf.reshape(filled(scores, size), [tf.shape(scores)[0], -1, size])


def _total(weights: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(chosen, weights, 0.0), axis=1)


def _crossing(scores: tf.Tensor, weights: tf.Tensor, allowance: tf.Tensor) -> tf.Tensor:
    """The highest score at which the weight from there up exceeds `allowance`, or -inf.

    It bisects over the float32 values in order, which is exact and many times faster than a sort.
    """

    def as_float(rank: tf.Tensor) -> tf.Tensor:
        magnitude = tf.bitcast(tf.cast(tf.abs(rank), tf.int32), tf.float32)
        return tf.where(rank < 0, -magnitude, magnitude)

    def halve(low: tf.Tensor, high: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        middle = (low + high) // 2
        exceeds = _total(weights, scores >= as_float(middle)[:, None]) > allowance
        return tf.where(exceeds, middle, low), tf.where(exceeds, high, middle)

    infinity = tf.fill(tf.shape(allowance), tf.constant(0x7F800000, tf.int64))
    low, _ = tf.while_loop(lambda *_: True, halve, (-infinity, infinity), maximum_iterations=32)
    return as_float(low)


def _weights(scores: tf.Tensor, top: tf.Tensor, floor: tf.Tensor, temperature: tf.Tensor) -> tf.Tensor:
    """Probabilities at `temperature`, scaled so that the score `top` has 1, and 0 below `floor`. All broadcast."""
    return tf.where(scores >= floor, tf.exp((scores - top) / tf.maximum(temperature, 1e-30)), 0.0)


def _draw(
    logits: tf.Tensor,
    scores: tf.Tensor,
    vocabulary: tf.Tensor,
    floor: tf.Tensor,
    temperature: tf.Tensor,
    min_p: tf.Tensor,
    keys: tf.Tensor,
    indices: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Takes the argmax of log-weight plus Gumbel noise, which unlike a running sum is stable under rounding."""
    grouped = _grouped(scores, GROUP)
    maxima = tf.reduce_max(grouped, axis=2)
    top = tf.reduce_max(maxima, axis=1)

    def pick(members: tf.Tensor, highest: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """One of the choices in `members` [rows, choices, ids in each]."""
        weights = _weights(members, *(x[:, None, None] for x in (top, floor, temperature)))
        totals = tf.reduce_sum(tf.where(weights >= min_p[:, None, None], weights, 0.0), axis=2)
        drawn = tf.math.log(totals) + noise.gumbel(keys, indices, labels)
        return tf.argmax(tf.where(temperature[:, None] > 0, drawn, highest), axis=1, output_type=tf.int32)

    group = pick(grouped, maxima, vocabulary + tf.range(tf.shape(maxima)[1])[None])
    ids = group[:, None] * GROUP + tf.range(GROUP)
    members = tf.where(ids < vocabulary, tf.gather(scores, tf.minimum(ids, vocabulary - 1), batch_dims=1), -np.inf)
    tokens = group * GROUP + pick(members[..., None], members, ids)
    return tokens, tf.gather(logits, tokens, batch_dims=1) - tf.reduce_logsumexp(logits, axis=1)


def _ends_repeat(history: tf.Tensor, lengths: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """True at each id that follows the same `size` - 1 ids as the next token will."""
    position = tf.range(tf.shape(history)[1])

    def compare(back: tf.Tensor, matches: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        recent = tf.gather(history, tf.maximum(lengths - back, 0), batch_dims=1)
        same = tf.equal(tf.roll(history, back, axis=1), recent[:, None])
        return back + 1, matches & (same | (back >= size)[:, None])

    def undecided(back: tf.Tensor, matches: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(matches & (back < size)[:, None])

    possible = (size > 0)[:, None] & (position >= size[:, None] - 1) & (position < lengths[:, None])
    return tf.while_loop(undecided, compare, (1, possible))[1]
