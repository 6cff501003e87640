"""Runs of real text for the benchmarks, none of them handed out twice."""

import random
from pathlib import Path

from gpt2_tf.encoder import Encoder

BLOCK = 1024


class Corpus:
    """A file's tokens, in blocks whose order the seed fixes."""

    def __init__(self, file: Path, encoder: Encoder, seed: int) -> None:
        self._file, self._encoder = file, encoder
        self._ids = encoder.encode(file.read_text(encoding="utf-8-sig"))
        # The slack lets a run of a whole block move up to the start of a word.
        self._span = BLOCK + 64
        self._starts = list(range(0, len(self._ids) - self._span + 1, self._span))
        random.Random(seed).shuffle(self._starts)
        self._at = self._end = 0

    def take(self, length: int) -> list[int]:
        """`length` unused tokens that start a word and survive a trip through text, which the exports take."""
        while True:
            if self._at + length > self._end:
                self._next_block()
            ids = self._ids[self._at : self._at + length]
            text = self._encoder.decode(ids)
            if text.startswith(" ") and self._encoder.encode(text) == ids:
                self._at += length
                return ids
            self._at += 1

    def _next_block(self) -> None:
        if not self._starts:
            raise SystemExit(f"{self._file} has {len(self._ids):,} tokens, too few for this run; give a longer text")
        self._at = self._starts.pop()
        self._end = self._at + self._span
