"""Tokens of some rows, as the arrays that a step takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_tf.cache import pages_for
from gpt2_tf.engine.jobs import Row
from gpt2_tf.engine.pages import SPARE
from gpt2_tf.options import Options
from gpt2_tf.sampling import Sampling

Ints = NDArray[np.int32]

_OPTION_TYPES = {name: np.float32 if Options.__annotations__[name] is float else np.int32 for name in Sampling._fields}


class Query(NamedTuple):
    """A token of a row's context or, past its last, one of its drafts."""

    row: Row
    position: int

    @property
    def ahead(self) -> int:
        return self.position - self.row.position

    @property
    def token(self) -> int:
        return self.row.drafts[ahead - 1] if (ahead := self.ahead) > 0 else self.row.ids[ahead - 1]


_FILLER = Query(Row([0], Options(temperature=0), seed=0, last_position=0, noise_key=0), 0)


class Tokens(NamedTuple):
    ids: Ints
    positions: Ints
    tables: Ints  # [tokens, pages in a window]


class Draws(NamedTuple):
    """As `sampling.sample` takes them."""

    options: Sampling
    keys: NDArray[np.int64]
    indices: Ints
    history: Ints
    lengths: Ints


def padded(sequences: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """Ids [rows, longest] and lengths."""
    lengths = np.array([len(sequence) for sequence in sequences], np.int32)
    array = np.zeros((len(sequences), lengths.max()), np.int32)
    for row, sequence in zip(array, sequences, strict=True):
        row[: len(sequence)] = sequence
    return array, lengths


def tokens(queries: Sequence[Query], size: int, window: int) -> Tokens:
    """Filled up to `size` with tokens that nothing reads."""
    made = Tokens(
        np.zeros(size, np.int32), np.zeros(size, np.int32), np.full((size, pages_for(window)), SPARE, np.int32)
    )
    for at, query in enumerate(queries):
        made.ids[at], made.positions[at] = query.token, query.position
        made.tables[at, : len(query.row.pages)] = query.row.pages
    return made


def draws(queries: Sequence[Query], size: int) -> Draws:
    asked = [(query.row, query.ahead) for query in (*queries, *[_FILLER] * (size - len(queries)))]
    return Draws(
        Sampling._make(
            np.array([getattr(row.options, name) for row, _ in asked], t) for name, t in _OPTION_TYPES.items()
        ),
        np.array([row.noise_key for row, _ in asked], np.int64),
        np.array([len(row.logprobs) + ahead for row, ahead in asked], np.int32),
        *padded([row.ids + row.drafts[:ahead] if row.options.penalises else () for row, ahead in asked]),
    )
