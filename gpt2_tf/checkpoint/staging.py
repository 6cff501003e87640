"""Making a folder appear whole or not at all."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from gpt2_tf.checkpoint.files import fault, os_errors, present
from gpt2_tf.errors import GPT2Error

_WORK = ".downloads"


class _WrongFilesError(GPT2Error):
    """The work folder's files are wrong, so the next try must not resume from them."""


def taken(folder: Path) -> bool:
    """Whether anything but an empty folder is there."""
    return present(folder) and (not folder.is_dir() or any(folder.iterdir()))


def check_free(destination: Path) -> None:
    if taken(destination):
        raise fault(destination, "already exists, and nothing is ever overwritten; move it away or choose another name")


def publish(finished: Path, destination: Path) -> None:
    """Moves `finished` to `destination` in one step, once its files would survive a power cut."""
    for path in finished.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    check_free(destination)
    destination = destination.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    if destination.is_dir():
        shutil.copymode(destination, finished)
        destination.rmdir()
    finished.rename(destination)  # Fails rather than replace a folder that has gained files meanwhile.


def build(directory: Path, name: str, make: Callable[[Path], Path]) -> Path:
    """Publishes as `directory / name`, unless it is there, the folder that `make` returns.

    `make` gets a work folder that no other process is using, with whatever an interrupted try left in it.
    """
    destination = directory / name
    if taken(destination):
        return destination
    work = directory / _WORK / name.replace("/", "--")
    with _only_process_in(work, name):
        if not taken(destination):
            work.mkdir(exist_ok=True)
            try:
                with os_errors(work):
                    publish(make(work), destination)
            except _WrongFilesError as error:
                shutil.rmtree(work)
                raise GPT2Error(str(error).replace(str(work), name)) from error
        shutil.rmtree(work, ignore_errors=True)
    return destination


@contextlib.contextmanager
def discard_if_wrong() -> Iterator[None]:
    """Within `make`: a `GPT2Error` from this block throws the work folder away."""
    try:
        yield
    except GPT2Error as error:
        raise _WrongFilesError(*error.args) from error


@contextlib.contextmanager
def _only_process_in(work: Path, name: str) -> Iterator[None]:
    """The operating system holds the lock, so a killed process leaves none behind."""
    import filelock

    work.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{work}.lock")
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        print(f"Waiting for another process that is downloading {name}", file=sys.stderr)
        held = lock.acquire()
    with held:
        yield
