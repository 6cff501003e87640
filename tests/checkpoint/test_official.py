"""The real models, from the Hub."""

import subprocess
import sys

import pytest

from gpt2_tf.checkpoint import load, official
from gpt2_tf.checkpoint.download import download
from gpt2_tf.checkpoint.files import sha256
from gpt2_tf.checkpoint.write import convert
from gpt2_tf.hparams import HParams
from tests.checkpoint.folders import DATA, INDEX

pytestmark = pytest.mark.download


@pytest.mark.parametrize("name", ["124M", *[pytest.param(name, marks=pytest.mark.slow) for name in ("355M", "774M")]])
def test_downloaded_files_have_the_recorded_hashes(name):
    folder, expected = download(name), official.SIZES[name].sha256 | official.VOCABULARY_SHA256
    assert {file: sha256(folder / file) for file in (INDEX, DATA, "encoder.json", "vocab.bpe")} == expected


def test_a_bare_run_of_124m(tmp_path):
    folder = download("124M")
    for name in (INDEX, DATA):
        (tmp_path / name.replace("model.ckpt", "model-1000")).symlink_to(folder.absolute() / name)
    checkpoint = load(tmp_path)
    assert checkpoint.hparams == HParams(n_vocab=50257, n_ctx=1024, n_embd=768, n_head=12, n_layer=12)
    assert checkpoint.encoder.encode("Hello world") == [15496, 995]


def test_distilgpt2_loads_and_then_needs_no_network_library():
    checkpoint = load("distilbert/distilgpt2")
    assert checkpoint.hparams == HParams(n_vocab=50257, n_ctx=1024, n_embd=768, n_head=12, n_layer=6)
    assert checkpoint.encoder.encode("Hello world<|endoftext|>", allow_special=True) == [15496, 995, 50256]
    script = "import sys; from gpt2_tf.checkpoint import load; load('distilgpt2'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"requests", "huggingface_hub"} & set(modules.split())


@pytest.mark.slow
def test_124m_there_and_back(tmp_path):
    back = convert(convert("124M", tmp_path / "there", "transformers"), tmp_path / "back", "openai")
    expected = official.SIZES["124M"].sha256 | official.VOCABULARY_SHA256
    assert {name: sha256(back / name) for name in expected} == expected
