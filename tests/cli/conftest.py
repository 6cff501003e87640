import functools

import pytest

from gpt2_tf.cli import loading
from tests.cli.running import run_here


@pytest.fixture
def run(capsys, monkeypatch, tiny):
    """Runs a command in this process, on a tiny model that is already loaded."""
    monkeypatch.setattr(loading, "load", lambda *_: tiny)
    return functools.partial(run_here, capsys)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save
