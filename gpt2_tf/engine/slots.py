"""Keeps one call's cache in step with its rows: gives them slots, prefills them, and moves them."""

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from gpt2_tf import packing
from gpt2_tf.buckets import packs
from gpt2_tf.engine.beams import Copy
from gpt2_tf.engine.jobs import Row
from gpt2_tf.engine.scheduler import Shape
from gpt2_tf.engine.steps import Steps
from gpt2_tf.engine.store import Cells, Store
from gpt2_tf.hparams import HParams

Prefix = tuple[int, ...]


def _prefix(row: Row) -> Prefix:
    # The last token is left to the decode step, so that prefill needs no logits.
    return tuple(row.ids[row.start : -1])


def _cells(runs: Iterable[tuple[int | None, int, int]]) -> Cells:
    """(slot, position) pairs for runs of (slot, first position, end)."""
    cells = [np.stack([np.full(end - first, slot), np.arange(first, end)], axis=1) for slot, first, end in runs]
    return np.concatenate([np.empty((0, 2)), *cells]).astype(np.int32)


class Slots:
    def __init__(self, steps: Steps, hparams: HParams) -> None:
        self._steps, self.store = steps, Store(hparams)
        self._kept: dict[Prefix, tuple[list[tf.Tensor], int]] = {}

    def seat(self, rows: Sequence[Row], shape: Shape) -> None:
        """Makes a cache of `shape` hold each row's context."""
        if shape != self.store.shape:
            self._resize([row for row in rows if row.slot is not None], shape)
        if new := [row for row in rows if row.slot is None]:
            free = sorted(set(range(shape.slots)) - {row.slot for row in rows})
            for row, slot in zip(new, free, strict=False):
                row.slot = slot
            self._prefill(new)

    def copy(self, copies: Sequence[Copy]) -> None:
        if copies:
            sources = _cells((source.slot, first, len(source.ids)) for source, _, first in copies)
            targets = _cells((target.slot, first, len(source.ids)) for source, target, first in copies)
            self.store.copy(sources, targets)

    def _resize(self, rows: Sequence[Row], shape: Shape) -> None:
        sources = _cells((row.slot, 0, row.position) for row in rows)
        for slot, row in enumerate(rows):
            row.slot = slot
        targets = _cells((row.slot, 0, row.position) for row in rows)
        self.store.resize(shape, sources, targets)

    def _prefill(self, rows: Sequence[Row]) -> None:
        sharing: dict[Prefix, list[Row]] = {}
        for row in rows:
            if prefix := _prefix(row):
                sharing.setdefault(prefix, []).append(row)
        # One prefill outlives this call: that of the newest prompt, if more of its samples may follow.
        upcoming = _prefix(rows[-1]) if rows[-1].options.n > 1 else None
        kept, self._kept = self._kept, {prefix: found for prefix, found in self._kept.items() if prefix == upcoming}
        for prefix in kept.keys() & sharing.keys():
            self._fill(kept[prefix][0], [(row, kept[prefix][1]) for row in sharing.pop(prefix)])
        for prefixes in packs(sharing):
            vectors = self._steps.prefill(*packing.pack(prefixes))
            offsets = dict(zip(prefixes, np.cumsum([0, *map(len, prefixes)]).tolist(), strict=False))
            self._fill(vectors, [(row, offset) for prefix, offset in offsets.items() for row in sharing[prefix]])
            if upcoming in offsets:
                self._kept = {upcoming: (vectors, offsets[upcoming])}

    def _fill(self, vectors: list[tf.Tensor], placed: Sequence[tuple[Row, int]]) -> None:
        picked = np.concatenate([offset + np.arange(row.position, dtype=np.int32) for row, offset in placed])
        self.store.fill(vectors, picked, _cells((row.slot, 0, row.position) for row, _ in placed))
