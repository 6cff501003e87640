"""Which models to download, and where to. The code that fetches is imported only once something is missing."""

from pathlib import Path

from gpt2_tf.checkpoint import find, official, staging
from gpt2_tf.checkpoint.files import os_errors, sha256
from gpt2_tf.errors import GPT2Error

SOURCES = ("hub", "openai")

_VOCABULARIES = ".vocabularies"


def download(name: str, models_dir: find.StrPath | None = None, source: str = "hub") -> Path:
    """The folder of a size or a Hub id, fetched if it is missing. One that is already there is checked."""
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
        from gpt2_tf.checkpoint import routes

        try:
            if remote.name in official.SIZES:
                routes.verify_size(folder, official.SIZES[remote.name], SOURCES)
            else:
                routes.verify_hub_model(folder)
        except GPT2Error as error:
            cause = str(error).rpartition("; ")[0]
            raise GPT2Error(f"{cause}; nothing was changed, so move that folder away to download {name}") from error
        return folder


def model(name: str, directory: Path, source: str = "hub") -> Path:
    """Fetches a key of `official.SIZES` as OpenAI's files, or a Hub id as transformers' files."""

    def make(work: Path) -> Path:
        from gpt2_tf.checkpoint import routes

        if name not in official.SIZES:
            return routes.hub_model(name, work)
        return routes.size_from_hub(name, work) if source == "hub" else routes.size_from_openai(name, work)

    return staging.build(directory, name, make)


def vocabulary_of(name: str, directory: Path) -> Path:
    """A folder with the vocabulary of a size or a Hub id."""
    if name in official.SIZES:
        return official_vocabulary(directory)

    def make(work: Path) -> Path:
        from gpt2_tf.checkpoint import routes

        return routes.hub_vocabulary(name, work)

    return staging.build(directory, f"{_VOCABULARIES}/{name}", make)


def official_vocabulary(directory: Path) -> Path:
    """A folder with OpenAI's vocabulary: that of a size on disk if it is untouched, or else a download."""
    for folder in (directory / name for name in official.SIZES):
        hashes = {folder / name: expected for name, expected in official.VOCABULARY_SHA256.items()}
        if all(path.is_file() and sha256(path) == expected for path, expected in hashes.items()):
            return folder

    def make(work: Path) -> Path:
        from gpt2_tf.checkpoint import routes

        return routes.official_vocabulary(official.SIZES["124M"].repository, work)

    return staging.build(directory, f"{_VOCABULARIES}/124M", make)
