"""Beam search, with transformers' rules for `length_penalty=1` and `early_stopping=False`."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpt2_tf.encoder import Encoder
from gpt2_tf.engine.jobs import Completion, Job, Row
from gpt2_tf.engine.transcript import Transcript
from gpt2_tf.options import Options


class BeamSearch(Job):
    def __init__(self, prompt: Sequence[int], options: Options, window: int, encoder: Encoder) -> None:
        super().__init__(prompt, options, 0, window)
        self._encoder = encoder
        self._marker_bytes = 0 if encoder.end_of_text is None else len(encoder.token_bytes[encoder.end_of_text])
        # The beams start out equal, so only the first may be extended.
        self._totals = np.array([0] + [-np.inf] * (self.width - 1), np.float32)
        self._ended: list[tuple[float, Row]] = [(0.0, row) for row in self.rows] if self.finished else []

    def advance(self, scores: NDArray[np.float32], tokens: NDArray[np.int32], logprobs: NDArray[np.float32]) -> None:
        """Takes each beam's best next tokens, [beams, candidates]. A new beam shares its parent's pages."""
        totals = self._totals[:, None] + scores
        new = len(self.rows[0].logprobs) + 1
        live: list[tuple[float, Row]] = []
        for rank, best in enumerate(np.argsort(-totals, axis=None, kind="stable")):
            at = divmod(int(best), totals.shape[1])
            if len(live) == self.width or totals[at] == -np.inf:
                break
            parent = self.rows[at[0]]
            child = dataclasses.replace(
                parent, ids=[*parent.ids, int(tokens[at])], logprobs=[*parent.logprobs, float(logprobs[at])]
            )
            if new < self.max_new_tokens and not self._transcript(child, min(new, self._marker_bytes)).stopped:
                live.append((totals[at], child))
            elif rank < self.width:
                self._ended.append((totals[at] / new, child))
            elif new == self.max_new_tokens:
                break
        self._ended = sorted(self._ended, key=lambda ended: -ended[0])[: self.width]
        self.finished = not live or (len(self._ended) == self.width and live[0][0] / new <= self._ended[-1][0])
        if not self.finished:
            live += [(-np.inf, dataclasses.replace(live[0][1])) for _ in range(self.width - len(live))]
            self._totals = np.array([total for total, _ in live], np.float32)
            self.rows = [row for _, row in live]

    def completions(self) -> list[Completion]:
        return [row.completion(self._transcript(row, len(row.logprobs))) for _, row in self._ended[: self.options.n]]

    def _transcript(self, row: Row, last: int) -> Transcript:
        transcript = Transcript(self._encoder, self.options)
        for token in row.ids[len(row.ids) - last :]:
            transcript.add(token)
        transcript.close()
        return transcript
