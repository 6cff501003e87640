"""From what a user calls a model to the files that hold it. Nothing here uses the network."""

import dataclasses
import os
import re
from pathlib import Path

import platformdirs

from gpt2_tf.checkpoint import official
from gpt2_tf.checkpoint.files import fault, present, read_text
from gpt2_tf.errors import GPT2Error

StrPath = str | os.PathLike[str]

CONFIG = "config.json"
SAFETENSORS = "model.safetensors"
SAFETENSORS_INDEX = f"{SAFETENSORS}.index.json"
NO_PICKLES = "pickled weights are never loaded, because they can run code; save the model as safetensors"

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_SHORT_HUB_IDS = {"distilgpt2": "distilbert/distilgpt2"}
_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".pkl", ".ckpt")
_STATE = re.compile(r"""^\s*model_checkpoint_path\s*:\s*["'](.*)["']""", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Remote:
    """A model that is not on disk yet."""

    name: str  # A key of `official.SIZES` or a Hub id: the name of its folder in the models directory.


def models_directory(models_dir: StrPath | None) -> Path:
    if chosen := models_dir or os.environ.get("GPT2_TF_MODELS_DIR"):
        return _path("models_dir", chosen)
    return Path("checkpoints") if Path("checkpoints").is_dir() else platformdirs.user_cache_path("gpt2-tf")


def remote_named(name: str) -> Remote | None:
    name = official.size_named(name) or _SHORT_HUB_IDS.get(name, name)
    return Remote(name) if name in official.SIZES or _HUB_ID.fullmatch(name) else None


def locate(model: StrPath, models_dir: StrPath | None) -> Path | Remote:
    """The folder or weights file that `model` means, or else what to download."""
    path, directory = _path("model", model), models_directory(models_dir)
    remote = remote_named(str(model)) if isinstance(model, str) or str(path) in official.SIZES else None
    if isinstance(model, str) and model.startswith(("./", "../")):
        places = [path]
    elif models_dir or (remote and remote.name in official.SIZES):
        places = [directory / path, path]
    else:
        places = [path, directory / path]
    for place in [*places, directory / remote.name] if remote else places:
        # An empty folder, which a failed download by another program leaves, does not stand in for a download.
        if place.is_dir() and (not remote or any(place.iterdir())):
            return place
        if present(index := Path(f"{place}.index")):
            return index
        if place.is_file():
            return _weights_named_by(place)
    if remote and (remote.name != model or not _mistyped(path, directory)):
        return remote
    raise fault(
        f"model {os.fspath(model)!r}",
        f"is not a folder or checkpoint, here or in {directory}; "
        f"give a path that exists, a size ({', '.join(official.SIZES)}) or a Hub id (owner/name)",
    )


def weights_in(folder: Path) -> Path:
    """The file that lists a folder's weights: a TensorFlow index, a safetensors file, or an index of those."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("._"))  # macOS's side files
    if indexes := [file for file in files if file.suffix == ".index"]:
        return _recorded_step(folder / "checkpoint", indexes) or _highest_step(indexes)
    for name in (SAFETENSORS, SAFETENSORS_INDEX):
        if present(folder / name):
            return folder / name
    for file in files:
        if file.suffix.startswith(".data-"):
            return file.with_suffix(".index")
    for file in files:
        if file.suffix in _PICKLE_SUFFIXES and file.name != "training_args.bin":
            raise fault(file, f"looks like a pickle, and {NO_PICKLES}")
    inner = [file for file in files if file.is_dir() and any(present(file / name) for name in ("checkpoint", CONFIG))]
    remedy = f"name a folder inside it, such as {inner[0]}" if inner else "name the folder that holds them"
    raise fault(folder, f"holds no weights (NAME.index with its data, or {SAFETENSORS}); {remedy}")


def _path(name: str, value: object) -> Path:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise GPT2Error(f"{name} is {value!r:.60}; give a name or a path")
    return Path(os.path.expanduser(text))  # noqa: PTH111  Path.expanduser raises for an unknown user.


def _mistyped(path: Path, directory: Path) -> bool:
    """A name inside a folder of the user's is a wrong path, not a Hub id, and is not to be sent anywhere."""
    return len(path.parts) > 1 and path.parent.is_dir() and Path.cwd() != directory.resolve()


def _weights_named_by(file: Path) -> Path:
    if file.suffix in (".index", ".meta") or file.suffix.startswith(".data-"):
        return file.with_suffix(".index")
    if file.suffix == ".safetensors" or file.name == SAFETENSORS_INDEX:
        return file
    if file.suffix in _PICKLE_SUFFIXES:
        raise fault(file, f"looks like a pickle, and {NO_PICKLES}")
    raise fault(file, "is not a weights file; name the model's folder, and unpack it first if this is an archive")


def _recorded_step(state: Path, indexes: list[Path]) -> Path | None:
    """The step that the `checkpoint` file names, if it is in this folder. The rest of its path is another machine's."""
    if not state.is_file() or not state.stat().st_size:
        return None
    found = _STATE.search(read_text(state))
    if not found:
        if len(indexes) > 1:
            raise fault(state, "has no model_checkpoint_path line; delete it, or name a step's prefix as the model")
        return None
    # TensorFlow escapes quotes and writes other bytes in octal; a path that a person typed may escape nothing.
    unescaped = re.sub(
        rb"\\([0-3][0-7]{2})|\\(.)", lambda escape: escape[2] or bytes([int(escape[1], 8)]), found[1].encode()
    )
    names = [re.split(r"[/\\]", path)[-1] for path in (os.fsdecode(unescaped), found[1])]
    return next((index for name in names for index in indexes if name in (index.stem, index.name)), None)


def _highest_step(indexes: list[Path]) -> Path:
    def step(index: Path) -> int:
        found = re.search(r"(\d+)(\.ckpt)?$", index.stem)
        return int(found[1]) if found else -1

    highest = max(map(step, indexes))
    best = [index for index in indexes if step(index) == highest]
    if len(best) > 1:
        cause = f"holds {best[0].stem} and {best[1].stem}, and nothing says which is later"
        raise fault(best[0].parent, f"{cause}; name one as the model, such as {best[0].with_suffix('')}")
    return best[0]
