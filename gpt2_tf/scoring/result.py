"""A scored text, with its tokens placed in the text and grouped into words."""

import bisect
import codecs
import dataclasses
import math
import sys
from collections.abc import Iterable

import regex

_WORD = regex.compile(r"\S+")


@dataclasses.dataclass(frozen=True)
class Word:
    """`text` is the scored text from `start` to `end`. `surprisal` is in bits, and None if a token was not scored."""

    text: str
    start: int
    end: int
    surprisal: float | None


@dataclasses.dataclass(frozen=True)
class Score:
    """The first four lists cover the scored tokens. `offsets` count characters, and `logprobs` are natural logs."""

    ids: list[int]
    offsets: list[tuple[int, int]]
    logprobs: list[float]
    is_greedy: list[bool]
    words: list[Word]
    perplexity: float | None


def perplexity(total_logprob: float, tokens: int) -> float | None:
    """None where there is nothing to score, and never infinite."""
    return math.exp(min(-total_logprob / tokens, math.log(sys.float_info.max))) if tokens else None


def bits(logprob: float) -> float:
    return abs(logprob) / math.log(2)


def make_score(ids: list[int], token_bytes: list[bytes], logprobs: list[float], is_greedy: list[bool]) -> Score:
    """The result for a text of `ids`, whose last `len(logprobs)` were scored."""
    text, offsets = _text_and_offsets(token_bytes[token] for token in ids)
    unscored = len(ids) - len(logprobs)
    words = _words(text, offsets, [None] * unscored + [bits(logprob) for logprob in logprobs])
    mean = perplexity(math.fsum(logprobs), len(logprobs))
    return Score(ids[unscored:], offsets[unscored:], logprobs, is_greedy, words, mean)


def _text_and_offsets(pieces: Iterable[bytes]) -> tuple[str, list[tuple[int, int]]]:
    """Tokens that split a character each cover the whole of it."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    parts, offsets, start = [], [], 0
    for piece in pieces:
        parts.append(decoder.decode(piece))
        end = start + len(parts[-1])
        offsets.append((start, end + bool(decoder.getstate()[0])))
        start = end
    return "".join(parts) + decoder.decode(b"", final=True), offsets


def _words(text: str, offsets: list[tuple[int, int]], surprisals: list[float | None]) -> list[Word]:
    """Whitespace counts towards the next word, or at the end towards the last, so that the words add up."""
    if not text:
        return []
    spans = [match.span() for match in _WORD.finditer(text)] or [(len(text), len(text))]
    ends = [end for _, end in spans[:-1]]
    totals: list[float | None] = [0.0] * len(spans)
    for (start, _), surprisal in zip(offsets, surprisals, strict=True):
        word = bisect.bisect_right(ends, start)
        total = totals[word]
        totals[word] = None if total is None or surprisal is None else total + surprisal
    return [Word(text[start:end], start, end, total) for (start, end), total in zip(spans, totals, strict=True)]
