import shutil
import threading

import pytest
from huggingface_hub import constants

from gpt2_tf.checkpoint import fetch, official
from gpt2_tf.checkpoint.files import sha256
from gpt2_tf.checkpoint.write import convert
from tests.checkpoint.folders import DATA, INDEX, clean
from tests.checkpoint.server import Host
from tests.records import TINY


@pytest.fixture
def folder(tmp_path):
    """A copy of the tiny checkpoint."""
    return shutil.copytree(TINY, tmp_path / "run1", copy_function=shutil.copyfile)


@pytest.fixture
def hub_folder(tmp_path):
    """The tiny checkpoint in transformers' format."""
    return convert(TINY, tmp_path / "converted", "transformers")


@pytest.fixture
def models(tmp_path, monkeypatch):
    """The models directory, not yet made."""
    monkeypatch.setenv("GPT2_TF_MODELS_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def host(hub_folder, models, monkeypatch):
    """Both sources on loopback, with the tiny checkpoint standing in for 124M and as the Hub id someone/tiny."""
    hashes = {name: sha256(TINY / name) for name in (INDEX, DATA)}
    size = official.Size(
        "openai-community/gpt2", clean().hparams, (TINY / DATA).stat().st_size, hashes, ("hub", "openai")
    )
    monkeypatch.setitem(official.SIZES, "124M", size)
    for name in official.VOCABULARY_SHA256:
        monkeypatch.setitem(official.VOCABULARY_SHA256, name, sha256(TINY / name))
    with Host() as host:
        host.add("124M", TINY)
        for repository in (size.repository, "someone/tiny"):
            host.add(f"{repository}/resolve/main", hub_folder)
        monkeypatch.setenv("GPT2_TF_OPENAI_URL", host.url)
        monkeypatch.setenv("HF_ENDPOINT", host.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", host.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(fetch, "PAUSES", (0, 0, 0))
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        yield host
        host.released.set()
        host.shutdown()
