"""Runs the command on the tiny model, in this process or in a new one."""

import json
import subprocess
import sys
from typing import NamedTuple

from gpt2_tf import cli
from tests.records import TINY


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run_here(capsys, command, *arguments):
    status = cli.run([command, "--model", str(TINY), *map(str, arguments)])
    return Ran(status, *capsys.readouterr())


def start(command, *arguments, **how):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-m", "gpt2_tf", command, "--model", TINY, *arguments], **pipes | how)
