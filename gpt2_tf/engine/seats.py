"""Keeps one call's cache in step with its rows."""

from collections.abc import Sequence

import numpy as np

from gpt2_tf import packing
from gpt2_tf.buckets import packs, token_bucket
from gpt2_tf.cache import PAGE
from gpt2_tf.engine import batch
from gpt2_tf.engine.jobs import Row
from gpt2_tf.engine.pages import SPARE, Pages
from gpt2_tf.engine.steps import Steps
from gpt2_tf.engine.store import Store
from gpt2_tf.hparams import HParams

EXTENSION_TOKENS = 256


class Seats:
    def __init__(self, steps: Steps, hparams: HParams) -> None:
        self._steps, self._window = steps, hparams.n_ctx
        self._pages, self.store = Pages(), Store(hparams)
        self._clean = SPARE  # pages below this hold no rubbish

    def seat(self, rows: Sequence[Row]) -> None:
        """Makes the cache hold each row's context. The last token is left to the step, so prefill needs no logits."""
        self._pages.begin_step(rows)
        known = {row: self._pages.seat(row) for row in rows if not row.pages and row.position}
        self._clean_up()
        self._prefill([row for row, count in known.items() if not count])
        self._extend(
            [batch.Query(row, at) for row, count in known.items() if count for at in range(count, row.position)]
        )

    def make_room(self, rows: Sequence[Row], ahead: int) -> None:
        """Lets each row write its last token, and up to `ahead` more."""
        new = [
            pair for row in rows for pair in self._pages.make_room(row, min(row.position + ahead, row.last_position))
        ]
        self._clean_up()
        if copies := [(source, page) for source, page in new if source is not None]:
            self._steps.copy(self.store.handles, *np.array(copies, np.int32).T)

    def _clean_up(self) -> None:
        if self._clean < self._pages.count:
            self.store.reserve(self._pages.count)
            self._steps.clear(self.store.handles, np.arange(self._clean, self._pages.count, dtype=np.int32))
            self._clean = self._pages.count

    def _prefill(self, rows: Sequence[Row]) -> None:
        for some in packs(rows, lambda row: row.position):
            contexts = [row.ids[row.start : -1] for row in some]
            pages: list[int] = []
            sources, offset = [], 0
            for context, row in zip(contexts, some, strict=True):
                pages += row.pages
                sources.append(offset + np.minimum(np.arange(len(row.pages) * PAGE), len(context) - 1))
                offset += len(context)
            places = np.array(pages, np.int32), np.concatenate(sources).reshape(-1, PAGE).astype(np.int32)
            self._steps.prefill(self.store.handles, *packing.pack(contexts), *places)

    def _extend(self, queries: Sequence[batch.Query]) -> None:
        """Adds the tokens that follow shared pages."""
        for first in range(0, len(queries), EXTENSION_TOKENS):
            some = sorted(queries[first : first + EXTENSION_TOKENS], key=lambda query: query.position)
            self._steps.extend(self.store.handles, batch.tokens(some, token_bucket(len(some)), self._window))
