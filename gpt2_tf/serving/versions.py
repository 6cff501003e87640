"""Adding a version to a model's base folder. The server loads the highest number there, complete or not."""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import filelock

from gpt2_tf.checkpoint.files import fault, os_errors

_STAGING = ".exporting-"


def publish(base: Path, write: Callable[[Path], None]) -> Path:
    """Has `write` fill a folder that the server ignores, then renames it to the next version."""
    with os_errors(base):
        # TensorFlow's loader takes the path as a UTF-8 wildcard pattern.
        if found := re.search(r"[\[\ud800-\udfff]", str(base.resolve())):
            raise fault(base, f"has {found[0]!r} in its path, which TensorFlow cannot load from; choose another folder")
        if (base / "saved_model.pb").exists():
            raise fault(base, "is itself a SavedModel; name the folder that holds the numbered versions")
        if base.exists() and not base.is_dir():
            raise fault(base, "is not a folder; name a folder for the numbered versions")
        created = [folder for folder in (base, *base.parents) if not folder.exists()]
        base.mkdir(parents=True, exist_ok=True)
        for folder in created:
            _share(folder)
        _remove_abandoned(base)
        # Once the version is out, another export may be clearing the same folder away.
        staging = tempfile.TemporaryDirectory(prefix=_STAGING, dir=base, ignore_cleanup_errors=True)
        with staging as work, filelock.FileLock(Path(work, "lock")):
            finished = Path(work, "version")
            finished.mkdir()
            write(finished)
            for path in (finished, *finished.rglob("*")):
                _share(path)
            return _rename_to_next(finished, base)


def _share(path: Path) -> None:
    """Makes `path` readable by a server that runs as another user, and a file's content safe from a power cut."""
    path.chmod(path.stat().st_mode | (0o555 if path.is_dir() else 0o444))
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _remove_abandoned(base: Path) -> None:
    """Frees the space of killed exports. A living one took its lock before it made its `version` folder."""
    for work in base.glob(f"{_STAGING}*"):
        with contextlib.suppress(OSError):  # It is locked, or another user's.
            if (work / "version").is_dir():
                with filelock.FileLock(work / "lock", blocking=False):
                    shutil.rmtree(work)


def _rename_to_next(finished: Path, base: Path) -> Path:
    while True:
        numbers = [int(path.name) for path in base.iterdir() if path.name.isascii() and path.name.isdigit()]
        try:
            return finished.rename(base / str(max(numbers, default=0) + 1))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # Else another export has just taken the number.
                raise
