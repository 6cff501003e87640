"""Decides which of the cache's pages each row uses. Plain Python, with no tensors."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from gpt2_tf.cache import PAGE, pages_for
from gpt2_tf.engine.jobs import Row

SPARE = 0  # the page of tokens that only fill a batch
_TOKEN_COST = 512  # a token's pass through the blocks costs about as much as attending to this many cached tokens


class Pages:
    """A page is free when no running row has it. It remembers its part of a prompt until it is used again."""

    def __init__(self) -> None:
        self.count = SPARE + 1  # pages from here up were never used
        self._page_ending: dict[tuple[int, ...], int] = {}  # by all the ids up to the page's last
        self._prompt_in: dict[int, tuple[int, ...]] = {}
        self._holders: collections.Counter[int] = collections.Counter()

    def begin_step(self, rows: Sequence[Row]) -> None:
        self._holders = collections.Counter(itertools.chain.from_iterable(row.pages for row in rows))

    def seat(self, row: Row) -> int:
        """Gives a new row pages for all but its last token, and returns how many tokens they hold already."""
        ids = row.ids[row.start : -1]
        prompts = [tuple(ids[: (number + 1) * PAGE]) for number in range(pages_for(len(ids)))]
        shared = [self._page_ending[prompt] for prompt in itertools.takewhile(self._page_ending.__contains__, prompts)]
        known = min(len(shared) * PAGE, len(ids))
        if (len(ids) ** 2 - known**2) / 2 > _TOKEN_COST * known:  # attention in a fresh prefill is much faster
            shared, known = [], 0
        self._holders.update(shared)
        row.pages = (*shared, *itertools.islice(self._free(), len(prompts) - len(shared)))
        for prompt, page in zip(prompts, row.pages, strict=True):
            if self._page_ending.setdefault(prompt, page) == page:
                self._prompt_in[page] = prompt
        return known

    def make_room(self, row: Row, last: int) -> Iterator[tuple[int | None, int]]:
        """Gives `row` pages of its own for positions from its present one to `last`; yields each with its source."""
        for number in range(row.position // PAGE, last // PAGE + 1):
            source = row.pages[number] if number < len(row.pages) else None
            if source is None or self._holders[source] > 1:
                page = next(self._free())
                row.pages = (*row.pages[:number], page, *row.pages[number + 1 :])
                if source is not None:
                    self._holders[source] -= 1
                yield source, page

    def _free(self) -> Iterator[int]:
        for page in itertools.count(SPARE + 1):
            if not self._holders[page]:
                self._holders[page], self.count = 1, max(self.count, page + 1)
                if page in self._prompt_in:
                    del self._page_ending[self._prompt_in.pop(page)]
                yield page
