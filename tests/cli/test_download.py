import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gpt2_tf.cli.download import download
from tests.checkpoint.conftest import host, hub_folder, models  # noqa: F401
from tests.checkpoint.folders import DATA, contents
from tests.records import TINY


@pytest.mark.parametrize(("flags", "weights"), [([], "model.safetensors"), (["--source", "openai"], DATA)])
def test_prints_the_folder_alone(host, tmp_path, flags, weights):  # noqa: F811
    result = CliRunner().invoke(download, ["117M", "--models-dir", str(tmp_path / "mine"), *flags])
    assert (result.exit_code, result.stdout) == (0, f"{tmp_path / 'mine' / '124M'}\n")
    assert f"{weights}: 100%" in result.stderr
    assert contents(tmp_path / "mine" / "124M")[DATA] == (TINY / DATA).read_bytes()


@pytest.mark.parametrize("arguments", [["335M"], ["someone/tiny", "--source", "openai"]])
def test_an_unknown_size_is_one_line(tmp_path, arguments):
    command = [sys.executable, "-m", "gpt2_tf", "download", *arguments]
    environment = os.environ | {"GPT2_TF_MODELS_DIR": str(tmp_path)}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert repr(arguments[0]) in line
    assert "124M, 355M, 774M, 1558M" in line
    assert not list(tmp_path.iterdir())
