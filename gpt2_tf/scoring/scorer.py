"""Scores any number of texts, lazily and in order."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gpt2_tf import packing
from gpt2_tf.buckets import packs, token_bucket
from gpt2_tf.encoder import Encoder
from gpt2_tf.errors import GPT2Error
from gpt2_tf.model import Model, check_finite
from gpt2_tf.options import Range, checked_switch
from gpt2_tf.prompts import ids_of, start_token
from gpt2_tf.scoring.passes import score_pack
from gpt2_tf.scoring.result import Score, make_score
from gpt2_tf.scoring.windows import windows
from gpt2_tf.stages import graph, ints


@dataclasses.dataclass
class _Passage:
    """A text's ids and what is known of them so far."""

    ids: list[int]
    left_to_score: int

    def __post_init__(self) -> None:
        self.logprobs, self.is_greedy = [0.0] * self.left_to_score, [False] * self.left_to_score


@dataclasses.dataclass
class _Piece:
    """One window of a passage: its last `len(targets)` inputs each predict a target."""

    passage: _Passage
    inputs: list[int]
    targets: list[int]
    place: slice  # of its results among the passage's


def _scoring_graph(model: Model) -> Callable[..., tuple[tf.Tensor, tf.Tensor]]:
    def run(
        tokens: tf.Tensor, positions: tf.Tensor, picked: tf.Tensor, targets: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return score_pack(model, tokens, positions, picked, targets, jit=True)

    return graph(run, *packing.PACK_SIGNATURE, ints(1), ints(1))


class Scorer:
    def __init__(self, model: Model, encoder: Encoder, stride: int | None, bos: bool, allow_special: bool) -> None:
        self._model, self._encoder = model, encoder
        window = model.hparams.n_ctx
        self._stride = max(1, window // 2) if stride is None else Range(1, window, whole=True).checked("stride", stride)
        self._start = [start_token(encoder)] if checked_switch("bos", bos) else []
        self._allow_special = checked_switch("allow_special", allow_special)

    def encode(self, text: Any, context: Any) -> tuple[list[int], list[int]] | GPT2Error:
        """The ids of what comes before the text and of the text itself, or what is wrong with them."""
        try:
            before, ids = (
                ids_of(part, self._encoder, self._model.hparams, self._allow_special)
                for part in ("" if context is None else context, text)
            )
        except GPT2Error as error:
            return error
        return self._start + before, ids

    def scores(self, encoded: Iterable[tuple[list[int], list[int]] | GPT2Error]) -> Iterator[Score | GPT2Error]:
        """A result for each of `encode`'s; errors keep their places."""
        line: collections.deque[_Passage | GPT2Error] = collections.deque()

        def pieces() -> Iterator[_Piece]:
            for item in encoded:
                if isinstance(item, GPT2Error):
                    line.append(item)
                    continue
                before, ids = item
                line.append(passage := _Passage(ids, len(ids) if before else max(0, len(ids) - 1)))
                whole, unscored = before + ids, max(1, len(before))
                for start, first, end in windows(len(whole), len(before), self._model.hparams.n_ctx, self._stride):
                    place = slice(first - unscored, end - unscored)
                    yield _Piece(passage, whole[start : end - 1], whole[first:end], place)

        def finished() -> Iterator[Score | GPT2Error]:
            while line and (isinstance(head := line[0], GPT2Error) or not head.left_to_score):
                line.popleft()
                if isinstance(head, GPT2Error):
                    yield head
                else:
                    yield make_score(head.ids, self._encoder.token_bytes, head.logprobs, head.is_greedy)

        for pack in packs(pieces(), lambda piece: len(piece.inputs)):
            self._run(pack)
            yield from finished()
        yield from finished()

    def _run(self, pack: list[_Piece]) -> None:
        ends = np.cumsum([len(piece.inputs) for piece in pack])
        picked = [at for piece, end in zip(pack, ends, strict=True) for at in range(end - len(piece.targets), end)]
        targets = [token for piece in pack for token in piece.targets]
        filler = [0] * (token_bucket(len(targets)) - len(targets))
        outputs = self._model.derived(_scoring_graph)(
            *packing.pack([piece.inputs for piece in pack]),
            np.array(picked + filler, np.int32),
            np.array(targets + filler, np.int32),
        )
        logprobs, is_greedy = (output.numpy() for output in outputs)
        check_finite(logprobs)
        first = 0
        for piece in pack:
            own = slice(first, first := first + len(piece.targets))
            piece.passage.logprobs[piece.place] = logprobs[own].tolist()
            piece.passage.is_greedy[piece.place] = is_greedy[own].tolist()
            piece.passage.left_to_score -= len(piece.targets)
