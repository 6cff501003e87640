"""Downloading models into the models directory. Each appears there whole and checked, or not at all.

The network's and the weights' libraries are imported where they are used, since a model on disk needs none of this.
"""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gpt2_tf.checkpoint import find, official, staging, vocabulary
from gpt2_tf.checkpoint.files import check_file, fault, os_errors, read_json, sha256
from gpt2_tf.errors import GPT2Error

if TYPE_CHECKING:
    from gpt2_tf.checkpoint.fetch import Server

SOURCES = ("hub", "openai")

_WORK = ".downloads"
_VOCABULARIES = ".vocabularies"


class _DamagedError(GPT2Error):
    """What was fetched is wrong, so the next try must not resume from it."""


def download(name: str, models_dir: find.StrPath | None = None, source: str = "hub") -> Path:
    """The folder of a size or a Hub id, fetched if it is missing. A size that is already there is verified."""
    remote, directory = find.remote_named(name), find.models_directory(models_dir)
    if source not in SOURCES:
        raise GPT2Error(f"source is {source!r}; use {' or '.join(SOURCES)}")
    if not remote or (source == "openai" and remote.name not in official.SIZES):
        others = " or a Hub id (owner/name)" if source == "hub" else ""
        raise GPT2Error(f"there is no model {name!r} to download; give a size ({', '.join(official.SIZES)}){others}")
    folder = directory / remote.name
    with os_errors(folder):
        if not staging.taken(folder):
            return model(remote.name, directory, source)
        try:
            if remote.name in official.SIZES:
                _verify(folder, official.SIZES[remote.name], SOURCES)
            else:
                _read_transformers_weights(folder)
        except GPT2Error as error:
            cause = str(error).rpartition("; ")[0]
            raise GPT2Error(f"{cause}; nothing was changed, so move that folder away to download {name}") from error
        return folder


def model(name: str, directory: Path, source: str = "hub") -> Path:
    """Fetches a key of `official.SIZES` as OpenAI's files, or a Hub id as transformers' files."""
    if name not in official.SIZES:
        return _build(directory, name, lambda parts: _hub_model(name, parts))
    return _build(
        directory, name, lambda parts: (_size_from_hub if source == "hub" else _size_from_openai)(name, parts)
    )


def vocabulary_of(name: str, directory: Path) -> Path:
    """A folder with the vocabulary of a size or a Hub id."""
    if name in official.SIZES:
        return official_vocabulary(directory)
    return _build(directory, f"{_VOCABULARIES}/{name}", lambda parts: _hub_vocabulary(_hub(name), parts))


def official_vocabulary(directory: Path) -> Path:
    """A folder with OpenAI's vocabulary: that of a size on disk if it is untouched, or else a download."""
    for folder in (directory / name for name in official.SIZES):
        hashes = {folder / name: expected for name, expected in official.VOCABULARY_SHA256.items()}
        if all(path.is_file() and sha256(path) == expected for path, expected in hashes.items()):
            return folder
    server_name = next(iter(official.SIZES.values())).repository
    return _build(directory, f"{_VOCABULARIES}/openai", lambda parts: _official_vocabulary(_hub(server_name), parts))


def _build(directory: Path, name: str, make: Callable[[Path], Path]) -> Path:
    """Publishes, as `name`, the folder that `make` returns. Its work folder outlives a fault, to be resumed."""
    destination = directory / name
    if staging.taken(destination):
        return destination
    import filelock

    work = directory / _WORK / name.replace("/", "--")
    work.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{work}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        print(f"Waiting for another process that is downloading {name}", file=sys.stderr)
        lock.acquire()
    try:
        if not staging.taken(destination):
            work.mkdir(exist_ok=True)
            with os_errors(work):
                staging.publish(make(work), destination)
        shutil.rmtree(work, ignore_errors=True)
    except _DamagedError:
        shutil.rmtree(work)
        raise
    finally:
        if work.is_dir() and not any(work.iterdir()):
            work.rmdir()
        lock.release()
    return destination


def _hub(repository: str) -> "Server":
    from gpt2_tf.checkpoint import fetch

    return fetch.hub(repository)


def _size_from_hub(name: str, work: Path) -> Path:
    from gpt2_tf.checkpoint import transformers_format

    size = official.SIZES[name]
    server = _hub(size.repository)
    finished = work / "finished"
    shutil.rmtree(finished, ignore_errors=True)
    finished.mkdir()
    _official_vocabulary(server, finished)
    weights_file = _hub_weights(server, work)
    print(f"Writing and verifying {name}", file=sys.stderr)
    from gpt2_tf.checkpoint import openai_format

    with _discard_if_wrong(), transformers_format.open_tensors(weights_file) as tensors:
        weights = tensors.read_weights(size.hparams)
    try:
        openai_format.write(finished, size.hparams, weights)
    except (GPT2Error, OSError):
        shutil.rmtree(finished)  # Give a full disk its space back; the download stays.
        raise
    with _discard_if_wrong():
        _verify(finished, size, ("hub",))
    return finished


def _size_from_openai(name: str, work: Path) -> Path:
    from gpt2_tf.checkpoint import fetch

    finished = work / "openai"
    finished.mkdir(exist_ok=True)
    server = fetch.openai(name)
    for file in ("checkpoint", "hparams.json", *vocabulary.OPENAI_PAIR, official.INDEX, official.DATA):
        server.fetch(file, finished / file)
    with _discard_if_wrong():
        _verify(finished, official.SIZES[name], ("openai",))
    return finished


def _hub_model(repository: str, work: Path) -> Path:
    from gpt2_tf.checkpoint import transformers_format

    server = _hub(repository)
    server.fetch(find.CONFIG, work / find.CONFIG)
    with _discard_if_wrong(repository):
        transformers_format.read_config(work)  # Refuse another architecture before its weights are fetched.
    _hub_vocabulary(server, work, required=False)
    _hub_weights(server, work)
    with _discard_if_wrong(repository):
        _read_transformers_weights(work)
    return work


def _hub_weights(server: "Server", folder: Path) -> Path:
    from gpt2_tf.checkpoint import transformers_format

    single, index = folder / find.SAFETENSORS, folder / find.SAFETENSORS_INDEX
    if server.fetch_if_there(single.name, single):
        return single
    if not server.fetch_if_there(index.name, index):
        raise fault(server.url, f"has no {single.name}; if its weights {find.PICKLED}")
    for name in transformers_format.shard_names(index):
        server.fetch(name, folder / name)
    return index


def _hub_vocabulary(server: "Server", folder: Path, required: bool = True) -> Path:
    if not server.fetch_if_there(vocabulary.TOKENIZER, folder / vocabulary.TOKENIZER):
        for name in vocabulary.TRANSFORMERS_PAIR:
            (server.fetch if required else server.fetch_if_there)(name, folder / name)
    for name in vocabulary.SIDE_FILES:
        server.fetch_if_there(name, folder / name)
    return folder


def _official_vocabulary(server: "Server", folder: Path) -> Path:
    for hub_name, name in zip(vocabulary.TRANSFORMERS_PAIR, vocabulary.OPENAI_PAIR, strict=True):
        server.fetch(hub_name, folder / name)
    with _discard_if_wrong():
        _check_hashes(folder, official.VOCABULARY_SHA256)
    return folder


def _read_transformers_weights(folder: Path) -> None:
    from gpt2_tf.checkpoint import transformers_format

    with transformers_format.open_tensors(find.weights_in(folder)) as tensors:
        tensors.dimensions()


def _verify(folder: Path, size: official.Size, sources: tuple[str, ...]) -> None:
    """Raises unless `folder`, which came from one of `sources`, holds this size whole."""
    attested = size.sha256 if set(sources) <= set(size.attested_for) else {}
    _check_hashes(folder, official.VOCABULARY_SHA256 | attested)
    if not size.hparams.values().items() <= read_json(folder / "hparams.json").items():
        raise fault(folder / "hparams.json", "is not OpenAI's file; download it again")
    if official.DATA not in attested:
        from gpt2_tf.checkpoint import openai_format

        # The index holds a checksum of every tensor, which reading it tests.
        with openai_format.open_tensors(folder / official.INDEX) as tensors:
            tensors.check(size.hparams)
            for name in tensors.shapes:
                tensors.read_finite(name)


def _check_hashes(folder: Path, hashes: dict[str, str]) -> None:
    for name, expected in hashes.items():
        check_file(folder / name)
        if sha256(folder / name) != expected:
            raise fault(folder / name, "fails its checksum: its SHA-256 is not OpenAI's; download it again")


@contextlib.contextmanager
def _discard_if_wrong(repository: str = "") -> Iterator[None]:
    try:
        yield
    except GPT2Error as error:
        raise _DamagedError(*error.args) from error
