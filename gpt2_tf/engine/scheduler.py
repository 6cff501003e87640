"""Decides which jobs run together. Plain Python, with no tensors."""

from typing import Generic, Protocol, TypeVar


class Schedulable(Protocol):
    @property
    def width(self) -> int:
        """How many rows it takes."""

    @property
    def most_pages(self) -> int:
        """How much of the cache it can come to need."""

    @property
    def finished(self) -> bool: ...


Item = TypeVar("Item", bound=Schedulable)


class Scheduler(Generic[Item]):
    """Keeps at most `max_rows` rows in flight, which fit in `max_pages`; one job may run whatever its size."""

    def __init__(self, max_rows: int, max_pages: int) -> None:
        self._max_rows, self._max_pages = max_rows, max_pages
        self.waiting: list[Item] = []
        self.running: list[Item] = []

    @property
    def wanted(self) -> int:
        """How many more jobs to read. None are read while any waits, so that no job is passed over for long."""
        return 0 if self.waiting else 4 * self._max_rows

    def plan(self) -> None:
        """Drops finished jobs, and admits the waiting ones that fit, oldest first."""
        self.running = [job for job in self.running if not job.finished]
        rows, pages = sum(job.width for job in self.running), sum(job.most_pages for job in self.running)
        left = []
        for job in self.waiting:
            if not rows or (rows + job.width <= self._max_rows and pages + job.most_pages <= self._max_pages):
                self.running.append(job)
                rows, pages = rows + job.width, pages + job.most_pages
            else:
                left.append(job)
        self.waiting = left
