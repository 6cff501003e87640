"""Times a command from the outside."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from benchmarks.worker import peak_bytes


class Run(NamedTuple):
    seconds: float
    first_output_seconds: float  # to its end, if it printed nothing
    lines: int
    peak_bytes: int


def run_python(*arguments: object) -> Run:
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as process:
            assert process.stdout is not None
            first = process.stdout.read(1)
            first_output = time.perf_counter() - start
            lines = first.count(b"\n") + sum(1 for _ in process.stdout)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read().decode(errors='replace')}")
    return Run(seconds, first_output, lines, peak_bytes(usage))


def run_generate(model: object, new_tokens: int, *arguments: object) -> Run:
    options = "--model", model, "--max-new-tokens", new_tokens, "--top-k", 40, "--seed", 0, "--ignore-eos"
    return run_python("-m", "gpt2_tf", "generate", *options, *arguments)
