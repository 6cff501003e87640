"""Checks that give each row a message, empty if it is good. An `Assert` would fail all the requests in a batch."""

import functools

import tensorflow as tf

from gpt2_tf.model import NOT_FINITE
from gpt2_tf.options import MAX_STOP_CHARACTERS, Range
from gpt2_tf.serving.words import repaired

MAX_ROWS = 1024
MAX_TEXT_BYTES = 2**17  # GPT-2's window, filled with its longest token


def where(bad: tf.Tensor, *parts: str | tf.Tensor) -> tf.Tensor:
    """The message that `parts`, words and numbers, make up, for the `bad` rows."""
    return tf.where(bad, tf.strings.join([part if isinstance(part, str) else _shown(part) for part in parts]), "")


def first(*errors: tf.Tensor) -> tf.Tensor:
    return functools.reduce(lambda earlier, later: tf.where(good(earlier), later, earlier), errors)


def good(errors: tf.Tensor) -> tf.Tensor:
    return tf.equal(errors, "")


def in_range(name: str, values: tf.Tensor, allowed: Range) -> tf.Tensor:
    """`Range.checked` for each row. NaN fails both comparisons."""
    fits = (values > allowed.low if allowed.above_low else values >= allowed.low) & (values <= allowed.high)
    return where(~fits, f"{name} is ", values, f"; use {allowed}")


def texts(name: str, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`values`, with the ones that are too large emptied, and the errors."""
    size = tf.strings.length(values)
    errors = where(size > MAX_TEXT_BYTES, f"the {name} has ", size, f" bytes; use at most {MAX_TEXT_BYTES:,}")
    return tf.where(good(errors), values, ""), errors


def stops(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The same for stop strings, which it also repairs."""
    size = tf.strings.length(values, unit="UTF8_CHAR")
    bad = (size > MAX_STOP_CHARACTERS) | (tf.strings.length(values) > 4 * MAX_STOP_CHARACTERS)
    errors = where(bad, f"stop is too large; use at most {MAX_STOP_CHARACTERS:,} characters")
    return repaired(tf.where(bad, "", values)), errors


def ids(values: tf.Tensor, lengths: tf.Tensor, allowed_lengths: Range, vocabulary: int) -> tf.Tensor:
    """Checks `lengths`, and that many of each row of `values`. The padding after them may be anything."""
    width = tf.shape(values)[1]
    outside = tf.sequence_mask(lengths, width) & ((values < 0) | (values >= vocabulary))
    culprit = tf.reduce_max(tf.where(outside, values, tf.int32.min), axis=1)
    remedy = f"use ids from 0 to {vocabulary - 1}"
    return first(
        in_range("length", lengths, allowed_lengths),
        where(lengths > width, "length is ", lengths, ", more than the row has ids; send them all"),
        where(tf.reduce_any(outside, axis=1), "token id ", culprit, f" is outside the vocabulary; {remedy}"),
    )


def finite(is_finite: tf.Tensor) -> tf.Tensor:
    return where(~is_finite, NOT_FINITE)


def request(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    """One message for faults that belong to no row."""
    (leader, rows), *others = ((name, tf.shape(values)[0]) for name, values in inputs.items())
    return first(
        where(rows > MAX_ROWS, "the request has ", rows, f" rows; send at most {MAX_ROWS:,} at a time"),
        *(
            where(tf.not_equal(size, rows), f"{name} has ", size, f" rows and {leader} has ", rows, "; send as many")
            for name, size in others
        ),
    )


def _shown(number: tf.Tensor) -> tf.Tensor:
    return tf.strings.as_string(number, shortest=number.dtype.is_floating)
