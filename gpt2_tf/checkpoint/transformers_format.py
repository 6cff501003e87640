"""transformers' weights: safetensors files beside config.json."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the name bfloat16, which safetensors looks up.
import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.numpy

from gpt2_tf.checkpoint.files import (
    GET_AGAIN,
    MAKE_ROOM,
    brief,
    check_file,
    check_settings,
    fault,
    read_json,
    write_json,
)
from gpt2_tf.checkpoint.find import CONFIG, SAFETENSORS
from gpt2_tf.checkpoint.tensors import StoredTensors, Weights
from gpt2_tf.hparams import HParams

# Each hyperparameter's names in config.json, and the value that transformers assumes without them.
_CONFIG_NAMES = {
    "n_vocab": (("vocab_size",), 50257),
    "n_ctx": (("n_positions", "max_position_embeddings"), 1024),
    "n_embd": (("n_embd", "hidden_size"), 768),
    "n_head": (("n_head", "num_attention_heads"), 12),
    "n_layer": (("n_layer", "num_hidden_layers"), 12),
}
# The settings that change what is computed, with the values under which it is OpenAI's GPT-2.
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "model_type": ("gpt2",),
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"),
    "layer_norm_epsilon": (1e-5,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "add_cross_attention": (False,),
    "tie_word_embeddings": (True,),
}
_ABSENT: dict[str, tuple[object, ...]] = dict.fromkeys(("auto_map", "pruned_heads", "quantization_config"), (None, {}))
_DTYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_OUTPUT = "lm_head.weight"
_MASK = re.compile(r"h\.\d+\.attn\.(masked_)?bias")
_BODY = re.compile(r"(wte|wpe|ln_f|h\.\d+)\.")


def read_config(folder: Path) -> dict[str, tuple[str, Any]]:
    """Each hyperparameter's key and value in config.json. Refuses a config that computes something else."""
    config = read_json(folder / CONFIG)
    check_settings(folder / CONFIG, config, _SUPPORTED | _ABSENT)
    stated = {}
    for name, (keys, default) in _CONFIG_NAMES.items():
        stated[name] = next(((key, config[key]) for key in reversed(keys) if key in config), (keys[0], default))
    if isinstance(width := stated["n_embd"][1], int):
        check_settings(folder / CONFIG, config, {"n_inner": (4 * width, None)})
    return stated


def shard_names(index: Path) -> list[str]:
    """The files that a model.safetensors.index.json lists."""
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise fault(index, f"has no weight_map; {GET_AGAIN}")
    for name in weight_map.values():
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+\.safetensors", name):
            raise fault(index, f"lists {brief(name)}, which is not a safetensors file's name; {GET_AGAIN}")
    return sorted(set(weight_map.values()))


class SafeTensors(StoredTensors):
    def __init__(self, path: Path, files: list[Any]) -> None:
        self.path, self.shapes, self.dtypes = path, {}, {}
        self._sources: dict[str, tuple[Any, str]] = {}
        for file in files:
            for key in file.keys():  # noqa: SIM118  It is not a dict.
                if not _MASK.fullmatch(key.removeprefix("transformer.")):
                    self._add(_openai_name(key), file, key)
        if "model/wte" not in self.shapes and {_OUTPUT, "model/wpe"} <= self.shapes.keys():
            self._add("model/wte", *self._sources[_OUTPUT])  # Of two tied tensors, either may be the one saved.

    def _add(self, name: str, file: Any, key: str) -> None:
        if name in self._sources:
            raise fault(self.path, f"holds the tensor {key} twice; {GET_AGAIN}")
        header = file.get_slice(key)
        self._sources[name] = file, key
        self.shapes[name] = (1,) * name.endswith("/w") + tuple(header.get_shape())
        self.dtypes[name] = _DTYPES.get(header.get_dtype(), header.get_dtype())

    def read(self, name: str) -> npt.NDArray[np.generic]:
        file, key = self._sources[name]
        return np.reshape(file.get_tensor(key), self.shapes[name])

    def stored_name(self, name: str) -> str:
        return self._sources[name][1] if name in self._sources else _transformers_name(name)

    def read_weights(self, hparams: HParams) -> Weights:
        weights = super().read_weights(hparams)
        for name in sorted(self.shapes):
            if name.startswith("lm_head.") and not (
                name == _OUTPUT
                and self.dtypes[name] in _DTYPES.values()
                and np.array_equal(self.read(name), weights["model/wte"])
            ):
                cause = f"has an untied output, {name}, where GPT-2 uses wte.weight alone"
                raise fault(self.path, f"{cause}; run this model with transformers")
        return weights


@contextlib.contextmanager
def open_tensors(path: Path, /) -> Iterator[StoredTensors]:
    """`path` is a safetensors file or the index of several."""
    with contextlib.ExitStack() as stack:
        files = []
        for shard in [path.with_name(name) for name in shard_names(path)] if path.suffix == ".json" else [path]:
            check_file(shard)
            try:
                # Reading, unlike mapping, keeps the file's pages from counting as a second copy of the weights.
                files.append(stack.enter_context(safetensors.safe_open(shard, "numpy", backend="pread")))
            except safetensors.SafetensorError as error:
                raise fault(shard, f"is cut off, damaged or not a safetensors file ({error}); {GET_AGAIN}") from error
        yield SafeTensors(path, files)


def write(folder: Path, hparams: HParams, weights: Weights, end_of_text: int | None) -> None:
    tensors = {_transformers_name(name): value[0] if value.ndim == 3 else value for name, value in weights.items()}
    try:
        safetensors.numpy.save_file(tensors, folder / SAFETENSORS, metadata={"format": "pt"})
    except safetensors.SafetensorError as error:
        raise fault(folder / SAFETENSORS, f"cannot be written: {error}; {MAKE_ROOM}") from error
    config: dict[str, object] = {"architectures": ["GPT2LMHeadModel"]}
    config |= {_CONFIG_NAMES[name][0][0]: value for name, value in hparams.values().items()}
    config |= {name: values[0] for name, values in _SUPPORTED.items()}
    write_json(folder / CONFIG, config | {"bos_token_id": end_of_text, "eos_token_id": end_of_text})
    # safetensors makes its file private, unlike the rest of the folder.
    (folder / SAFETENSORS).chmod((folder / CONFIG).stat().st_mode)


def _openai_name(key: str) -> str:
    """`transformer.h.0.ln_1.weight` is `model/h0/ln_1/g`. Heads for other tasks keep their names."""
    bare = key.removeprefix("transformer.")
    if bare == key and not _BODY.match(key):
        return key
    *scopes, leaf = re.sub(r"^h\.", "h", bare).split(".")
    if leaf == "weight" and scopes in (["wte"], ["wpe"]):
        return f"model/{scopes[0]}"
    weight = "g" if scopes and scopes[-1].startswith("ln_") else "w"
    return "/".join(["model", *scopes, {"weight": weight, "bias": "b"}.get(leaf, leaf)])


def _transformers_name(name: str) -> str:
    scope = re.sub(r"/[wgb]$", "", re.sub(r"^model/h", "model/h/", name)).removeprefix("model/")
    return f"transformer.{scope.replace('/', '.')}.{'bias' if name.endswith('/b') else 'weight'}"
