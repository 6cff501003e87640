"""Downloads from a loopback server that drops, stalls and lies."""

import dataclasses
import pickle
import shutil
import subprocess
import sys
import time

import pytest
from huggingface_hub import constants

from gpt2_tf.checkpoint import fetch, load, load_encoder, official
from gpt2_tf.checkpoint.download import download
from tests.checkpoint.folders import (
    DATA,
    INDEX,
    assert_clean,
    assert_refused,
    clean,
    contents,
    disk_full_after,
    edit_json,
    edit_safetensors,
    keep_only_tokenizer_json,
    shard_safetensors,
)
from tests.records import TINY

# A child process gets this one's table of sizes.
PRELUDE = """
import itertools, os, pickle, sys
from gpt2_tf.checkpoint import download, official, routes
official.SIZES, official.VOCABULARY_SHA256, name, source = pickle.loads(bytes.fromhex(sys.argv[1]))
"""
DOWNLOAD = "download.download(name, source=source)"
# Download n, into the folder n, dies as under `kill -9` just before its nth change to the disk. Forks import nothing.
DIE_AT_EACH_MOMENT = """
import filelock, gpt2_tf.checkpoint.openai_format
def count(event, args):
    changes = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir") or event == "open" and args[2] & 3
    if changes and next(seen) == moment:
        os._exit(9)
for moment in itertools.count():
    if not os.fork():
        seen = itertools.count()
        sys.addaudithook(count)
        download.download(name, f"{os.environ['GPT2_TF_MODELS_DIR']}/{moment}", source)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != 9:
        sys.exit(status)
"""


@dataclasses.dataclass
class Route:
    name: str
    source: str
    weights: str

    def download(self):
        return download(self.name, source=self.source)

    def start(self, script=DOWNLOAD):
        plan = pickle.dumps((official.SIZES, official.VOCABULARY_SHA256, self.name, self.source))
        return subprocess.Popen([sys.executable, "-Bc", PRELUDE + script, plan.hex()], stderr=subprocess.PIPE)


FROM_OPENAI = Route("124M", "openai", DATA)
FROM_HUB = Route("124M", "hub", "model.safetensors")
HUB_ID = Route("someone/tiny", "hub", "model.safetensors")
every_route = pytest.mark.parametrize("route", [FROM_OPENAI, FROM_HUB, HUB_ID], ids=["openai", "hub", "hub id"])


def leftovers(models):
    return [path for path in models.glob(".downloads/**/*") if path.is_file() and path.suffix != ".lock"]


def unattest(monkeypatch):
    monkeypatch.setitem(official.SIZES, "124M", dataclasses.replace(official.SIZES["124M"], attested_for=()))


@every_route
def test_a_download_shows_progress_and_then_needs_no_network(host, models, capsys, route):
    assert route.download() == models / route.name
    printed = capsys.readouterr()
    assert f"{route.weights}: 100%" in printed.err
    assert not printed.out
    assert not leftovers(models)
    host.requests.clear()
    assert_clean(load(route.name))
    assert route.download() == models / route.name
    assert load_encoder(route.name).merges == clean().encoder.merges
    assert not host.requests


@pytest.mark.parametrize("name", ["124M", "117M", "openai-community/gpt2"])
def test_first_use_writes_openais_files(host, models, name):
    (models / "124M").mkdir(parents=True)
    assert_clean(load(name))
    for file in ("checkpoint", "encoder.json", "vocab.bpe", INDEX, DATA):
        assert (models / "124M" / file).read_bytes() == (TINY / file).read_bytes()


@pytest.mark.parametrize("name", ["124M", "someone/tiny"])
def test_an_encoder_fetches_no_weights_and_is_kept(host, models, name):
    assert load_encoder(name).encoder == clean().encoder.encoder
    assert not host.starts("model.safetensors")
    host.requests.clear()
    assert load_encoder(name).encoder == clean().encoder.encoder
    assert not host.requests
    assert_clean(load(name))


def test_a_hub_id_with_shards_and_only_tokenizer_json(host, hub_folder):
    shard_safetensors(hub_folder)
    keep_only_tokenizer_json(hub_folder)
    host.add("someone/sharded/resolve/main", hub_folder)
    assert_clean(load("someone/sharded"))


def test_hub_ids_that_cannot_be_used(host, hub_folder):
    assert_refused("someone/absent", "404", "'someone/absent' is a folder or a Hub id")
    (hub_folder / "model.safetensors").rename(hub_folder / "pytorch_model.bin")
    host.add("someone/pickled/resolve/main", hub_folder)
    assert_refused("someone/pickled", "has no model.safetensors", "never loaded")
    assert not host.starts("pytorch_model.bin")
    edit_json(hub_folder / "config.json", model_type="bert")
    host.add("someone/bert/resolve/main", hub_folder)
    host.requests.clear()
    assert_refused("someone/bert", "someone/bert/config.json sets model_type to 'bert'")
    assert host.requests == [("config.json", 0)]


@every_route
@pytest.mark.parametrize("faults", [["drop", "drop"], ["stall"], ["drop", 503, "no ranges"], ["drop", "flip"]], ids=str)
def test_a_passing_fault_is_resumed(host, monkeypatch, route, faults):
    monkeypatch.setattr(fetch, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0)
    host.faults[route.weights] = list(faults)
    assert_clean(load(route.download()))
    assert host.starts(route.weights)[1] > 60_000


@every_route
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(404, "404"), (403, "403"), (503, "503"), ("flip", "checksum"), ("page", "HTML"), ("unlabelled page", "")],
)
def test_a_lasting_fault_leaves_no_model_and_the_next_try_works(host, models, route, fault, cause):
    host.faults[route.weights] = [fault] * 10
    assert_refused(route.download, route.weights, cause)
    assert not (models / route.name).exists()
    host.faults.clear()
    assert_clean(load(route.download()))


def test_a_server_that_stays_silent_or_is_gone(host, monkeypatch):
    monkeypatch.setattr(fetch, "STALL_SECONDS", 0.2)
    host.faults["checkpoint"] = ["silence"] * 10
    assert_refused(FROM_OPENAI.download, "stopped answering")
    host.shutdown()
    host.socket.close()
    monkeypatch.setenv("GPT2_TF_OPENAI_URL", host.url.replace("//", "//me:secret@"))
    assert_refused(FROM_OPENAI.download, f"{host.url}/124M/checkpoint", "check the network")


def test_offline_mode_is_respected(host, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_refused("124M", "HF_HUB_OFFLINE")
    assert not host.requests


def test_weights_that_are_not_openais_are_discarded(host, hub_folder, models):
    edit_safetensors(hub_folder, lambda tensors: {key: value + 1 for key, value in tensors.items()})
    host.add("openai-community/gpt2/resolve/main", hub_folder)
    assert_refused("124M", "SHA-256 is not OpenAI's")
    assert not (models / "124M").exists()
    assert not leftovers(models)


@pytest.mark.parametrize(("route", "checksums"), [(FROM_OPENAI, True), (FROM_OPENAI, False), (FROM_HUB, True)])
def test_without_an_attested_hash_the_sources_checksums_decide(host, monkeypatch, route, checksums):
    unattest(monkeypatch)
    official.SIZES["124M"].sha256.update({INDEX: "0" * 64, DATA: "0" * 64})
    host.checksums, host.faults[route.weights] = checksums, ["flip"]
    assert_refused(route.download, route.weights, "checksum")
    assert_clean(load(route.download()))


@pytest.mark.parametrize("stale", [b"x" * 1000, b"x" * 1_000_000], ids=["shorter", "longer"])
def test_a_part_of_another_version_is_replaced(host, models, stale):
    (models / ".downloads" / "someone--tiny").mkdir(parents=True)
    (models / ".downloads" / "someone--tiny" / "model.safetensors").write_bytes(stale)
    assert_clean(load("someone/tiny"))


@every_route
def test_a_full_disk_keeps_what_was_fetched(host, models, route):
    with disk_full_after(100_000):
        assert_refused(route.download, "free some space")
    assert not (models / route.name).exists()
    assert_clean(load(route.download()))
    assert host.starts(route.weights) == [0, 99_999]


def test_a_disk_that_fills_while_openais_files_are_written(host, models):
    with disk_full_after(100_000):
        assert_refused(FROM_HUB.download, "free some space")
    (part,) = models.glob(".downloads/*/model.safetensors")
    part.write_bytes(host.files["/openai-community/gpt2/resolve/main/model.safetensors"])
    with pytest.MonkeyPatch.context() as patch, disk_full_after(100_000):
        patch.setattr(fetch.Server, "fetch_if_there", lambda *_: True)
        assert_refused(FROM_HUB.download, f"{DATA} cannot be written", "free some space")
    assert leftovers(models) == [part]
    assert_clean(load("124M"))


@pytest.mark.parametrize("route", [FROM_HUB, *[pytest.param(r, marks=pytest.mark.slow) for r in (FROM_OPENAI, HUB_ID)]])
def test_a_kill_before_any_change_to_the_disk(host, models, route):
    with route.start(DIE_AT_EACH_MOMENT) as child:
        errors = child.communicate(timeout=600)[1]
    assert child.returncode == 0, errors
    assert len(list(models.iterdir())) > 10
    for directory in models.iterdir():
        assert_clean(load(download(route.name, directory, route.source)))
        assert not leftovers(directory)


@every_route
def test_a_kill_in_the_middle_of_a_file(host, models, route):
    host.faults[route.weights] = ["stall"]
    with route.start() as child:
        assert host.stalling.wait(60)
        while not any(part.stat().st_size for part in models.glob(f".downloads/**/{route.weights}")):
            assert child.poll() is None
            time.sleep(0.01)
        child.kill()
    assert not (models / route.name).exists()
    assert_clean(load(route.download()))
    assert host.starts(route.weights)[1] > 0


def test_two_processes_download_once(host):
    host.faults[DATA] = ["stall"]
    with FROM_OPENAI.start() as first:
        assert host.stalling.wait(60)
        with FROM_OPENAI.start() as second:
            assert b"Waiting for another process" in second.stderr.readline()
            host.released.set()
            assert (first.wait(60), second.wait(60)) == (0, 0)
    assert host.starts(DATA) == [0]
    assert_clean(load("124M"))


@pytest.mark.parametrize("attested", [True, False])
@pytest.mark.parametrize("name", [DATA, INDEX, "vocab.bpe", "hparams.json"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data.replace(b"2", b"3")], ids=["cut", "edit"])
def test_a_folder_that_is_there_is_checked_and_never_changed(host, models, monkeypatch, attested, name, damage):
    if not attested:
        unattest(monkeypatch)
    folder = shutil.copytree(TINY, models / "124M", copy_function=shutil.copyfile)
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    before = contents(folder)
    assert_refused(FROM_HUB.download, name, "move that folder away")
    assert contents(folder) == before
    assert not host.requests
