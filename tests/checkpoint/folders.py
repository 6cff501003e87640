"""Building the folders that people have out of the tiny checkpoint, and judging what loads from them."""

import contextlib
import functools
import json

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from gpt2_tf.checkpoint import load
from gpt2_tf.errors import GPT2Error
from tests.records import TINY

INDEX, DATA = "model.ckpt.index", "model.ckpt.data-00000-of-00001"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 151040\n"
HTML_PAGE = b"\n<!DOCTYPE html>\n<html><body>Quota exceeded</body></html>"


@functools.cache
def clean():
    return load(TINY)


def assert_clean(checkpoint, weights=None):
    assert checkpoint.hparams == clean().hparams
    for name in ("encoder", "merges", "token_bytes", "end_of_text", "added_tokens", "special_tokens"):
        assert getattr(checkpoint.encoder, name) == getattr(clean().encoder, name)
    assert list(checkpoint.weights) == list(clean().weights)
    for name, expected in (weights or clean().weights).items():
        np.testing.assert_array_equal(checkpoint.weights[name], expected.astype(np.float32), strict=True)


def assert_refused(action, *words):
    """`action` is a function, or a model to load."""
    with pytest.raises(GPT2Error) as caught:
        action() if callable(action) else load(action)
    message = str(caught.value)
    assert len(message.splitlines()) == 1
    assert "; " in message, "a remedy follows the cause"
    for word in words:
        assert word in message


def save(prefix, tensors):
    names = sorted(tensors)
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=[tensors[name] for name in names],
    )


@contextlib.contextmanager
def disk_full_after(size):
    """Writes past `size` bytes of a file fail in the kernel, whichever library makes them."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_json(path, without=(), **changes):
    values = (json.loads(path.read_bytes()) if path.exists() else {}) | changes
    path.write_text(json.dumps({key: value for key, value in values.items() if key not in without}))


def edit_safetensors(folder, change):
    path = folder / "model.safetensors"
    tensors = change(safetensors.numpy.load(path.read_bytes()))
    safetensors.numpy.save_file(tensors, path)


def keep_only_tokenizer_json(folder):
    tokenizer = {
        "added_tokens": [{"id": 319, "content": "<|endoftext|>", "special": True, "lstrip": False}],
        "normalizer": None,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "model": {"type": "BPE", "vocab": clean().encoder.encoder, "merges": clean().encoder.merges},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    for name in ("vocab.json", "merges.txt", "tokenizer_config.json"):
        (folder / name).unlink()


def shard_safetensors(folder):
    tensors = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    weight_map = {key: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, key in enumerate(sorted(tensors))}
    for name in set(weight_map.values()):
        safetensors.numpy.save_file({key: tensors[key] for key in tensors if weight_map[key] == name}, folder / name)
    edit_json(folder / "model.safetensors.index.json", weight_map=weight_map)
