"""Loading a model: its weights, hyperparameters and vocabulary, checked against each other."""

import dataclasses
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpt2_tf.checkpoint import download, find, official, vocabulary
from gpt2_tf.checkpoint.files import brief, fault, os_errors, present, read_json
from gpt2_tf.encoder import Encoder
from gpt2_tf.errors import GPT2Error
from gpt2_tf.hparams import HParams

if TYPE_CHECKING:
    from gpt2_tf.checkpoint.tensors import StoredTensors, Weights


@dataclasses.dataclass
class Checkpoint:
    hparams: HParams
    encoder: Encoder
    weights: "Weights" = dataclasses.field(repr=False)  # float32, named and shaped as `variable_shapes(hparams)`


def load(model: find.StrPath, models_dir: find.StrPath | None = None) -> Checkpoint:
    """Reads a size, a folder, a checkpoint prefix, a Hub id, or a folder in `models_dir`, downloading it if needed."""
    with os_errors(model):
        place = find.locate(model, models_dir)
        if isinstance(place, find.Remote):
            place = download.model(place.name, find.models_directory(models_dir))
        weights_file = _weights_file(place)
        stated_in, stated = _stated_hparams(weights_file)
        with _open_tensors(weights_file) as tensors:
            hparams = _hparams(tensors, stated_in, stated)
            tensors.check(hparams)
            files = _vocabulary_files(place, models_dir)
            encoder = vocabulary.read(weights_file.parent, *files)
            if len(encoder.token_bytes) != hparams.n_vocab:
                raise fault(
                    files[0],
                    f"has {len(encoder.token_bytes)} tokens, added ones included, but {weights_file.name} has "
                    f"embeddings for {hparams.n_vocab}; use the vocabulary that the model was trained with",
                )
            return Checkpoint(hparams, encoder, tensors.read_weights(hparams))


def load_encoder(model: find.StrPath, models_dir: find.StrPath | None = None) -> Encoder:
    """The encoder of what `load` takes. It fetches no weights, and opens them only in a folder with no vocabulary."""
    with os_errors(model):
        place = find.locate(model, models_dir)
        if isinstance(place, find.Remote):
            place = download.vocabulary_of(place.name, find.models_directory(models_dir))
        return vocabulary.read(_folder(place), *_vocabulary_files(place, models_dir))


def _folder(place: Path) -> Path:
    return place if place.is_dir() else place.parent


def _weights_file(place: Path) -> Path:
    return find.weights_in(place) if place.is_dir() else place


def _open_tensors(weights_file: Path) -> AbstractContextManager["StoredTensors"]:
    if weights_file.suffix == ".index":
        from gpt2_tf.checkpoint.openai_format import open_tensors
    else:
        from gpt2_tf.checkpoint.transformers_format import open_tensors
    return open_tensors(weights_file)


def _stated_hparams(weights_file: Path) -> tuple[Path, dict[str, tuple[str, Any]]]:
    """The file that states the hyperparameters, and the key and value of each one that it has."""
    if weights_file.suffix != ".index":
        from gpt2_tf.checkpoint.transformers_format import read_config

        return weights_file.with_name(find.CONFIG), read_config(weights_file.parent)
    path = weights_file.with_name("hparams.json")
    values = read_json(path) if present(path) else {}
    return path, {name: (name, values[name]) for name in HParams().values() if name in values}


def _hparams(tensors: "StoredTensors", path: Path, stated: dict[str, tuple[str, Any]]) -> HParams:
    """Sizes come from the tensors, so a huge number in `path` is a disagreement and never an allocation."""
    dimensions = tensors.dimensions()
    for name, (key, value) in stated.items():
        if type(value) is not int:
            raise fault(path, f"sets {key} to {brief(value)}; set it to a whole number, without quotes")
        if value != dimensions.get(name, value):
            cause = f"sets {key} to {brief(value)}, but the tensors in {tensors.path.name} have {dimensions[name]}"
            raise fault(path, f"{cause}; use the {path.name} that was saved with these weights")
    if "n_head" in stated:
        n_head = stated["n_head"][1]
    elif size := official.size_with(dimensions):
        n_head = size.hparams.n_head
    elif present(path):
        raise fault(path, "has no n_head, and the tensors are not an official size's; add the model's number of heads")
    else:
        raise _lacking(path.parent, [path, *vocabulary.files_in(path.parent)])
    hparams = HParams(n_head=n_head, **dimensions)
    try:
        hparams.check()
    except GPT2Error as error:
        raise fault(f"{path}:", str(error)) from error
    return hparams


def _vocabulary_files(place: Path, models_dir: find.StrPath | None) -> tuple[Path, Path]:
    """The folder's own files. OpenAI's stand in for missing ones if the tensors are an official size's."""
    tokens, merges = vocabulary.files_in(_folder(place))
    if present(tokens) and present(merges):
        return tokens, merges
    with _open_tensors(_weights_file(place)) as tensors:
        if not official.size_with(tensors.dimensions()):
            raise _lacking(_folder(place), [tokens, merges])
    spare_tokens, spare_merges = vocabulary.files_in(download.official_vocabulary(find.models_directory(models_dir)))
    return tokens if present(tokens) else spare_tokens, merges if present(merges) else spare_merges


def _lacking(folder: Path, needed: list[Path]) -> GPT2Error:
    names = ", ".join(path.name for path in needed if not present(path))
    remedy = "copy what is missing into it from the model that it was trained from"
    return fault(folder, f"lacks {names}, and its tensors are not an official size's; {remedy}")
