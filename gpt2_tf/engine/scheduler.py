"""Decides which jobs run together and how large the cache is. Plain Python, with no tensors."""

from typing import Generic, NamedTuple, Protocol, TypeVar

from gpt2_tf.buckets import length_bucket, row_bucket

MAX_SPREAD = 256  # every row pays for attention over the longest, so rows further apart than this run apart
HEADROOM = 32  # a cache that must grow makes room for at least this many more tokens


class Schedulable(Protocol):
    @property
    def width(self) -> int:
        """How many rows it takes."""

    @property
    def length(self) -> int:
        """How many cache positions its next step needs."""

    @property
    def final_length(self) -> int:
        """The most that it will ever need."""

    @property
    def finished(self) -> bool: ...


Item = TypeVar("Item", bound=Schedulable)


class Shape(NamedTuple):
    slots: int
    length: int


class Scheduler(Generic[Item]):
    """Keeps at most `max_rows` rows and `max_cells` cached tokens in flight; one job may run whatever its size."""

    def __init__(self, max_rows: int, max_cells: int, window: int) -> None:
        self._max_rows, self._max_cells, self._window = max_rows, max_cells, window
        self.waiting: list[Item] = []
        self.running: list[Item] = []
        self.shape = Shape(0, 0)

    @property
    def wanted(self) -> int:
        """How many more jobs to read. None are read while any waits, so that no job is passed over for long."""
        return 0 if self.waiting else 4 * self._max_rows

    def plan(self) -> None:
        """Drops finished jobs, admits the waiting ones that fit, oldest first, and sets `shape`."""
        self.running = [job for job in self.running if not job.finished]
        rows = sum(job.width for job in self.running)
        shortest = min((job.length for job in self.running), default=self._window)
        longest = max((job.length for job in self.running), default=0)
        final = max((job.final_length for job in self.running), default=0)
        left = []
        for job in self.waiting:
            if not rows or (
                rows + job.width <= self._max_rows
                and max(longest, job.length) - min(shortest, job.length) <= MAX_SPREAD
                and self._affordable(self._tight(rows + job.width, max(final, job.final_length)))
            ):
                self.running.append(job)
                rows, final = rows + job.width, max(final, job.final_length)
                shortest, longest = min(shortest, job.length), max(longest, job.length)
            else:
                left.append(job)
        self.waiting = left
        if rows:
            self.shape = self._next_shape(rows, longest, final)

    def _next_shape(self, rows: int, longest: int, final: int) -> Shape:
        # Resizing copies the cache, so a size is kept until it is too small or twice too large.
        tight = self._tight(rows, min(final, longest + HEADROOM))
        slots, length = self.shape
        kept = Shape(
            slots if rows <= slots < 2 * rows else tight.slots,
            length if longest <= length < 2 * tight.length else tight.length,
        )
        return kept if self._affordable(kept) else tight

    def _tight(self, rows: int, length: int) -> Shape:
        return Shape(row_bucket(rows), length_bucket(length, self._window))

    def _affordable(self, shape: Shape) -> bool:
        return shape.slots * shape.length <= self._max_cells
