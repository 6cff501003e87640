"""What each kind of download fetches and checks. Each route fills a work folder and returns the folder to publish."""

import shutil
import sys
from pathlib import Path

from gpt2_tf.checkpoint import fetch, find, official, transformers_format, vocabulary
from gpt2_tf.checkpoint.files import check_file, fault, present, read_json, sha256
from gpt2_tf.checkpoint.staging import discard_if_wrong


def size_from_hub(name: str, work: Path) -> Path:
    size, finished = official.SIZES[name], work / "from-hub"
    shutil.rmtree(finished, ignore_errors=True)
    finished.mkdir()
    official_vocabulary(size.repository, finished)
    weights_file = _hub_weights(size.repository, work)
    print(f"Writing and verifying {name}", file=sys.stderr)
    from gpt2_tf.checkpoint import openai_format

    with discard_if_wrong(), transformers_format.open_tensors(weights_file) as tensors:
        weights = tensors.read_weights(size.hparams)
    try:
        openai_format.write(finished, size.hparams, weights)
    except BaseException:
        shutil.rmtree(finished)  # A full disk gets its space back, and the download is kept for the next try.
        raise
    with discard_if_wrong():
        verify_size(finished, size, ("hub",))
    weights_file.unlink()  # Once the model is published, nothing would come back for it after a kill.
    return finished


def size_from_openai(name: str, work: Path) -> Path:
    server, finished = fetch.openai(name), work / "from-openai"
    finished.mkdir(exist_ok=True)
    for file in ("checkpoint", "hparams.json", *vocabulary.OPENAI_PAIR, official.INDEX, official.DATA):
        server.fetch(file, finished / file)
    with discard_if_wrong():
        verify_size(finished, official.SIZES[name], ("openai",))
    return finished


def hub_model(repository: str, work: Path) -> Path:
    fetch.hub(repository).fetch(find.CONFIG, work / find.CONFIG)
    with discard_if_wrong():
        transformers_format.read_config(work)  # Another architecture is refused before its weights are fetched.
    _hub_tokenizer(repository, work)
    _hub_weights(repository, work)
    with discard_if_wrong():
        verify_hub_model(work)
    return work


def hub_vocabulary(repository: str, work: Path) -> Path:
    fetch.hub(repository).fetch(find.CONFIG, work / find.CONFIG)
    if not _hub_tokenizer(repository, work):
        remedy = f"run `gpt2-tf download {repository}`, so that its tensors can show whether OpenAI's fits"
        raise fault(repository, f"has no vocabulary files on the Hub; {remedy}")
    return work


def official_vocabulary(repository: str, folder: Path) -> Path:
    for hub_name, name in zip(vocabulary.TRANSFORMERS_PAIR, vocabulary.OPENAI_PAIR, strict=True):
        fetch.hub(repository).fetch(hub_name, folder / name)
    with discard_if_wrong():
        _check_hashes(folder, official.VOCABULARY_SHA256)
    return folder


def verify_size(folder: Path, size: official.Size, sources: tuple[str, ...]) -> None:
    """Raises unless `folder`, which came from one of `sources`, holds this size whole."""
    check_file(data := folder / official.DATA)
    if (length := data.stat().st_size) != size.data_bytes:
        raise fault(data, f"has {length:,} bytes where OpenAI's has {size.data_bytes:,}; download it again")
    attested = size.sha256 if set(sources) <= set(size.attested_for) else {}
    _check_hashes(folder, official.VOCABULARY_SHA256 | attested)
    stated = read_json(folder / "hparams.json")
    if any(stated.get(name) != value for name, value in size.hparams.values().items()):
        raise fault(folder / "hparams.json", "does not have OpenAI's values; download it again")
    if official.DATA not in attested:
        from gpt2_tf.checkpoint import openai_format

        # The index holds a checksum of every tensor, which reading the tensor tests.
        with openai_format.open_tensors(folder / official.INDEX) as tensors:
            tensors.check(size.hparams)
            for name in tensors.shapes:
                tensors.read_finite(name)


def verify_hub_model(folder: Path) -> None:
    """Raises unless `folder` has a GPT-2's config and safetensors files as long as their headers say."""
    transformers_format.read_config(folder)
    single, index = folder / find.SAFETENSORS, folder / find.SAFETENSORS_INDEX
    with transformers_format.open_tensors(index if present(index) and not present(single) else single) as tensors:
        tensors.dimensions()


def _hub_weights(repository: str, folder: Path) -> Path:
    server, single, index = fetch.hub(repository), folder / find.SAFETENSORS, folder / find.SAFETENSORS_INDEX
    if server.fetch_if_there(single.name, single):
        return single
    if not server.fetch_if_there(index.name, index):
        raise fault(repository, f"has no {single.name} on the Hub (404), and {find.NO_PICKLES}")
    for name in transformers_format.shard_names(index):
        server.fetch(name, folder / name)
    return index


def _hub_tokenizer(repository: str, folder: Path) -> bool:
    """Returns whether the repository has a vocabulary."""
    server = fetch.hub(repository)
    for name in vocabulary.SIDE_FILES:
        server.fetch_if_there(name, folder / name)
    return any(
        all(server.fetch_if_there(name, folder / name) for name in names)
        for names in ((vocabulary.TOKENIZER,), vocabulary.TRANSFORMERS_PAIR)
    )


def _check_hashes(folder: Path, hashes: dict[str, str]) -> None:
    for name, expected in hashes.items():
        check_file(folder / name)
        if sha256(folder / name) != expected:
            raise fault(folder / name, "fails its checksum: its SHA-256 is not OpenAI's; download it again")
