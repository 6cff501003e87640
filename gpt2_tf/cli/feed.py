"""Reads rows ahead of the model, so that a slow pipe never holds finished results back."""

import itertools
import queue
import threading
from collections.abc import Iterator

from gpt2_tf.cli.inputs import InputRow
from gpt2_tf.errors import GPT2Error

READ_AHEAD = 256


class Feed:
    """Starts reading at once. A fault in the first row's reading raises now; a later one becomes a last, bad row."""

    def __init__(self, rows: Iterator[InputRow], may_block: bool) -> None:
        first = list(itertools.islice(rows, 1))
        self.is_empty = not first
        self._may_block = may_block
        self._queue: queue.Queue[InputRow | BaseException | None] = queue.Queue(READ_AHEAD)
        self._ended = False
        threading.Thread(target=self._read, args=[itertools.chain(first, rows)], daemon=True).start()

    def polled(self) -> Iterator[InputRow | None]:
        """The rows, with None wherever the next has not arrived yet."""
        while not self._ended:
            yield from self._ready()
            yield None

    def batches(self) -> Iterator[list[InputRow]]:
        """The rows, in lists of those that have arrived."""
        while not self._ended and (first := self._next()):
            yield [first, *itertools.islice(self._ready(), READ_AHEAD - 1)]

    def _ready(self) -> Iterator[InputRow]:
        # A file is always waited for, so that its batches are the same in every run.
        while not (self._may_block and self._queue.empty()) and (row := self._next()):
            yield row

    def _next(self) -> InputRow | None:
        item = self._queue.get()
        if isinstance(item, BaseException):
            raise item
        self._ended = item is None
        return item

    def _read(self, rows: Iterator[InputRow]) -> None:
        try:
            for row in rows:
                self._queue.put(row)
        except GPT2Error as error:
            self._queue.put(InputRow("", error=error))
        except Exception as error:
            self._queue.put(error)
        self._queue.put(None)
