"""A process that calls functions on request and is frozen in between, so that its threads cannot spin."""

import contextlib
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import psutil

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class WorkerError(Exception):
    """The first line is the cause; the rest is what the process wrote."""


def peak_bytes(usage: resource.struct_rusage | None = None) -> int:
    """The peak resident memory in `usage`, or of this process."""
    return (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss * 1024


class Worker:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  `close` closes it.
        # In a group of its own, a frozen process is ended by the system if this one is killed.
        self._process = psutil.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            process_group=0,
        )

    def call(self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            self._process.resume()
            pickle.dump((function, args, kwargs), self._process.stdin)
            self._process.stdin.flush()
            error, result = pickle.load(self._process.stdout)
            self._process.suspend()
        except (EOFError, BrokenPipeError, psutil.NoSuchProcess):
            error, result = f"its process ended with status {self._process.wait()}", None
        if error:
            self._log.seek(0)
            raise WorkerError(f"{error}\n{self._log.read()[-2000:].decode(errors='replace')}")
        return cast(Result, result)

    def resident_bytes(self) -> int:
        return int(self._process.memory_info().rss)

    def close(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._process.communicate()
        self._log.close()


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints goes to the log.
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        try:
            function, args, kwargs = pickle.load(sys.stdin.buffer)
            answer = pickle.dumps((None, function(*args, **kwargs)))
        except Exception as error:
            traceback.print_exc()
            answer = pickle.dumps((f"{type(error).__name__}: {' '.join(str(error).split())[:300]}", None))
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    _serve()
