"""Making a folder appear whole or not at all."""

import os
from pathlib import Path

from gpt2_tf.checkpoint.files import fault, present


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
        destination.rmdir()
    finished.rename(destination)  # Fails rather than replace a folder that has gained files meanwhile.
