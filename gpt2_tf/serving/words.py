"""Cuts texts into the words that the encoder merges, with RE2, which has no look-ahead."""

import functools
import sys
from collections.abc import Iterable

import regex
import tensorflow as tf

from gpt2_tf.encoder import SPLIT_PATTERN

# Neither byte occurs in valid UTF-8.
CUT = b"\xff"
WHOLE = b"\xfe"  # starts a word that is one added token

_CLASS = regex.compile(r"\[[^]]*]|\\p\{\w+}|\\[sS]")


def repaired(texts: tf.Tensor) -> tf.Tensor:
    """Bytes that are not whole UTF-8 characters become U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")


def split(texts: tf.Tensor, whole_tokens: Iterable[str]) -> tuple[tf.Tensor, tf.Tensor]:
    """The words of all `texts`, which are valid UTF-8, and the index of each word's text."""
    if literals := ["".join(map(_escaped, token)) for token in sorted(whole_tokens, key=len, reverse=True)]:
        texts = tf.strings.regex_replace(texts, "|".join(literals), CUT + WHOLE + rb"\0" + CUT)
    parts, text_of_part = _cut(texts)
    # The look-ahead keeps a run's last whitespace character for what follows; cutting there first does the same.
    marked = tf.strings.regex_replace(parts, _spelled_out(r"\s\S"), CUT + rb"\0")
    marked = tf.strings.regex_replace(marked, _spelled_out(SPLIT_PATTERN.replace(r"\s+(?!\S)|", "")), rb"\0" + CUT)
    words, part_of_word = _cut(tf.where(tf.equal(tf.strings.substr(parts, 0, 1), WHOLE), parts, marked))
    return words, tf.gather(text_of_part, part_of_word)


def _cut(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    pieces = tf.raw_ops.StringSplit(input=texts, delimiter=CUT, skip_empty=True)
    return pieces.values, tf.cast(pieces.indices[:, 0], tf.int32)


def _escaped(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"


@functools.cache
def _spelled_out(pattern: str) -> str:
    """`pattern` with each class as the ranges that `regex` gives it: RE2 knows fewer letters, digits and spaces."""
    everything = "".join(map(chr, range(sys.maxunicode + 1)))

    def ranges(found: regex.Match[str]) -> str:
        runs = regex.findall(f"{found[0]}+", everything)
        return f"[{''.join(f'{_escaped(run[0])}-{_escaped(run[-1])}' for run in runs)}]"

    return _CLASS.sub(ranges, pattern)
