"""The rows in a cache's slots, as the arrays that a step takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_tf.engine.jobs import Row
from gpt2_tf.options import Options
from gpt2_tf.sampling import Sampling

Ints = NDArray[np.int32]

_OPTION_TYPES = {name: np.float32 if Options.__annotations__[name] is float else np.int32 for name in Sampling._fields}


class Inputs(NamedTuple):
    tokens: Ints  # [slots, queries], like `positions`; the rest have one flat axis of slots * queries
    positions: Ints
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


def by_slot(rows: Sequence[Row], slots: int) -> list[Row]:
    """A row for every slot. An empty slot computes a token at position 0 that nothing reads."""
    seated = {row.slot: row for row in rows}
    empty = Row([0], Options(temperature=0), seed=0, noise_key=0)
    return [seated.get(slot, empty) for slot in range(slots)]


def inputs(seated: Sequence[Row], queries: Sequence[int]) -> Inputs:
    """Query 0 is a row's last token and query i its i-th draft. Past its drafts a row repeats its last query."""
    asked = [(row, min(query, len(row.drafts))) for row in seated for query in queries]
    shape = (len(seated), len(queries))
    return Inputs(
        np.array([row.drafts[ahead - 1] if ahead else row.ids[-1] for row, ahead in asked], np.int32).reshape(shape),
        np.array([row.position + ahead for row, ahead in asked], np.int32).reshape(shape),
        Sampling._make(
            np.array([getattr(row.options, name) for row, _ in asked], t) for name, t in _OPTION_TYPES.items()
        ),
        np.array([row.noise_key for row, _ in asked], np.int64),
        np.array([len(row.logprobs) + ahead for row, ahead in asked], np.int32),
        *padded([row.ids + row.drafts[:ahead] if row.options.penalises else () for row, ahead in asked]),
    )
