"""Names, paths and fine-tuning runs."""

import os
import shutil
from pathlib import Path

import pytest

from gpt2_tf.checkpoint import find, load, load_encoder
from tests.checkpoint.folders import DATA, INDEX, assert_clean, assert_refused, clean, contents, save
from tests.records import TINY


def make_run(folder, wanted, others, state=None):
    """Only the step `wanted` has the tiny checkpoint's weights."""
    for name in (INDEX, DATA, "checkpoint"):
        (folder / name).unlink()
    save(folder / wanted, clean().weights)
    for name in others:
        save(folder / name, {key: value + 1 for key, value in clean().weights.items()})
    if state is not None:
        (folder / "checkpoint").write_bytes(state.encode())


@pytest.mark.parametrize(
    "state",
    [
        'model_checkpoint_path: "model-809"\nall_model_checkpoint_paths: "model-4614"\n',
        'all_model_checkpoint_paths: "model-4614"\r\nmodel_checkpoint_path: "model-809"',
        '\ufeffmodel_checkpoint_path: "/content/drive/My Drive/checkpoint/run1/model-809"\n',
        r'model_checkpoint_path: "C:\\Users\\Ren\303\251\\run1\\model-809"',
        r'model_checkpoint_path: "C:\new\run1\model-809"',
    ],
)
def test_the_checkpoint_files_choice_wins(folder, state):
    make_run(folder, "model-809", ["model-4614"], state)
    assert_clean(load(folder))


@pytest.mark.parametrize("state", [None, "", 'model_checkpoint_path: "/content/run1/model-5000"\n'])
def test_otherwise_the_highest_step_wins(folder, state):
    make_run(folder, "model-4614", ["model-809", "model.ckpt"], state)
    (folder / "._model-9000.index").write_bytes(b"\0\5\26\7")
    assert_clean(load(folder))


def test_another_runs_files_are_not_followed(folder, tmp_path):
    save(tmp_path / "model-1", {key: value + 1 for key, value in clean().weights.items()})
    make_run(folder, "model-1", [], f'model_checkpoint_path: "{tmp_path}/model-1"')
    assert_clean(load(folder))


def test_an_escaped_step_name(folder):
    make_run(folder, "modèle-1", ["model-2"], r'model_checkpoint_path: "mod\303\250le-1"')
    assert_clean(load(folder))


@pytest.mark.parametrize("ending", ["", ".index", ".data-00000-of-00001"])
def test_a_prefix_names_its_step(folder, ending):
    make_run(folder, "model-809", ["model-4614"], 'model_checkpoint_path: "model-4614"')
    assert_clean(load(f"{folder}/model-809{ending}"))
    assert load_encoder(f"{folder}/model-809{ending}").merges == clean().encoder.merges


def test_an_unclear_choice_is_not_guessed(folder):
    make_run(folder, "best", ["last"])
    assert_refused(folder, "best and last")
    (folder / "checkpoint").write_text("model_checkpoint_pa")
    assert_refused(folder, "checkpoint has no model_checkpoint_path")


@pytest.mark.parametrize(
    "name", ["run[1]", "a*b?", "{a,b}", "back\\slash", "mój 模型", "new\nline", "gs:", "%20#", "\udce9"]
)
def test_any_characters_in_the_path(folder, hub_folder, tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    for source in (folder, hub_folder):
        assert_clean(load(source.rename(tmp_path / name / source.name)))
    monkeypatch.chdir(tmp_path / name)
    assert_clean(load("run1"))
    (tmp_path / name / "run1" / DATA).unlink()
    assert_refused("run1", f"{DATA} is missing")
    assert_refused(tmp_path / name / "run1", f"{DATA} is missing")


def test_symbolic_links(tmp_path):
    (tmp_path / "files").mkdir()
    for number, file in enumerate(TINY.iterdir()):
        (tmp_path / "files" / file.name).symlink_to(shutil.copy(file, tmp_path / f"blob{number}"))
    (tmp_path / "link").symlink_to("files")
    assert_clean(load(tmp_path / "link"))
    (tmp_path / "files" / "hparams.json").resolve().unlink()
    assert_refused(tmp_path / "link", "hparams.json is a link to")


def test_a_read_only_folder_is_left_as_it_is(folder):
    before = contents(folder), folder.stat().st_mtime_ns
    folder.chmod(0o555)
    try:
        assert_clean(load(folder))
        assert (contents(folder), folder.stat().st_mtime_ns) == before
    finally:
        folder.chmod(0o755)


@pytest.mark.parametrize(
    ("name", "on_disk"),
    [("117M", "124M"), ("345M", "355M"), ("117M", "117M"), ("124m", "124M"), ("gpt2-medium", "355M"), ("mine", "mine")],
)
def test_names_in_the_models_directory(host, models, name, on_disk):
    shutil.copytree(TINY, models / on_disk)
    assert_clean(load(name, models))
    assert_clean(load(name))
    assert not host.requests


def test_the_order_of_models_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GPT2_TF_MODELS_DIR", raising=False)
    assert "gpt2-tf" in find.models_directory(None).parts
    Path("checkpoints").mkdir()
    assert find.models_directory(None) == Path("checkpoints")
    monkeypatch.setenv("GPT2_TF_MODELS_DIR", "variable")
    assert find.models_directory(None) == Path("variable")
    assert find.models_directory("~/argument") == Path.home() / "argument"


@pytest.mark.parametrize("name", ["335M", "run2", "./run2", "run1/model-5", "/no/such/folder", Path("someone/tiny")])
def test_a_missing_model_is_refused_without_the_network(host, folder, monkeypatch, name):
    monkeypatch.chdir(folder.parent)
    assert_refused(name, repr(os.fspath(name)), "124M, 355M, 774M, 1558M")
    assert not host.requests


@pytest.mark.parametrize("name", ["", None, 124, "a\0b", "x" * 5000])
def test_what_cannot_be_a_path(name):
    assert_refused(name)


def test_a_folder_of_runs_or_an_archive(folder, tmp_path):
    assert_refused(tmp_path, "holds no weights", str(folder))
    assert_refused(shutil.make_archive(folder, "tar", folder), "run1.tar", "unpack")
