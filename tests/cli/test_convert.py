import subprocess
import sys

from click.testing import CliRunner

from gpt2_tf.cli.convert import convert
from tests.checkpoint.folders import DATA, contents
from tests.records import TINY


def test_both_ways(tmp_path):
    there, back = str(tmp_path / "there"), str(tmp_path / "back")
    for source, dest, to in (("tiny", there, "transformers"), (there, back, "openai")):
        result = CliRunner().invoke(convert, [source, dest, "--to", to, "--models-dir", str(TINY.parent)])
        assert (result.exit_code, result.stdout) == (0, f"{dest}\n")
    assert "model.safetensors" in contents(tmp_path / "there")
    assert contents(tmp_path / "back")[DATA] == (TINY / DATA).read_bytes()


def test_a_folder_with_files_is_refused_in_one_line(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    command = [sys.executable, "-m", "gpt2_tf", "convert", TINY, tmp_path, "--to", "openai"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert f"{tmp_path} already exists" in line
    assert contents(tmp_path) == {"notes.txt": b"mine"}
