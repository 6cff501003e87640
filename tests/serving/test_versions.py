import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpt2_tf import GPT2Error
from gpt2_tf.serving.versions import publish

HALF_WRITTEN = """
import sys
from pathlib import Path
from gpt2_tf.serving.versions import publish

def write(folder):
    (folder / "saved_model.pb").write_text("half")
    print(flush=True)
    sys.stdin.read()

publish(Path(sys.argv[1]), write)
"""


def write(folder):
    (folder / "variables").mkdir()
    (folder / "variables" / "data").write_text("weights")


def names(base):
    return sorted(path.name for path in base.iterdir())


def test_versions_follow_the_highest_number(tmp_path):
    assert publish(tmp_path, write) == tmp_path / "1"
    for name in ("9", "010", "99.old", "१००"):
        (tmp_path / name).mkdir()
    assert publish(tmp_path, write) == tmp_path / "11"
    assert names(tmp_path) == ["010", "1", "11", "9", "99.old", "१००"]


def test_simultaneous_exports_get_a_number_each(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(lambda _: publish(tmp_path, write), range(32)))
    assert sorted(int(folder.name) for folder in folders) == list(range(1, 33))
    assert all((folder / "variables" / "data").read_text() == "weights" for folder in folders)


def test_other_users_can_read_it_under_a_strict_umask(tmp_path):
    umask = os.umask(0o077)
    try:
        publish(tmp_path / "models" / "gpt2", write)
    finally:
        os.umask(umask)
    assert all(path.stat().st_mode & 0o777 == (0o755 if path.is_dir() else 0o644) for path in tmp_path.rglob("*"))


def test_a_killed_export_leaves_no_version_and_the_next_clears_it_away(tmp_path):
    command = [sys.executable, "-c", HALF_WRITTEN, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        publish(tmp_path, write)
        process.kill()
    assert len(list(tmp_path.rglob("saved_model.pb"))) == 1  # It was left alone while it ran.
    assert [name for name in names(tmp_path) if not name.startswith(".")] == ["1"]
    publish(tmp_path, write)
    assert names(tmp_path) == ["1", "2"]


def test_a_failed_export_leaves_nothing(tmp_path):
    def fill_the_disk(folder):
        write(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(GPT2Error, match="free some space"):
        publish(tmp_path, fill_the_disk)
    assert names(tmp_path) == []


def test_wrong_places_are_named(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(GPT2Error, match="is itself a SavedModel"):
        publish(tmp_path, write)
    with pytest.raises(GPT2Error, match="is not a folder"):
        publish(tmp_path / "saved_model.pb", write)


@pytest.mark.parametrize("name", ["run[1]", "not utf-8 \udcff"], ids=["bracket", "bytes"])
def test_paths_that_tensorflow_cannot_load_are_refused(tmp_path, name):
    with pytest.raises(GPT2Error, match="TensorFlow cannot load from"):
        publish(tmp_path / name, write)
    assert names(tmp_path) == []
