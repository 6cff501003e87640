"""OpenAI's folders: the forms that load, and the faults that are named."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from gpt2_tf.checkpoint import files, load, load_encoder, tensors
from gpt2_tf.hparams import HParams, variable_shapes
from tests.checkpoint.folders import (
    DATA,
    HTML_PAGE,
    INDEX,
    LFS_POINTER,
    assert_clean,
    assert_refused,
    clean,
    edit_json,
    save,
)
from tests.records import TINY

SIDE_FILES = ("hparams.json", "encoder.json", "vocab.bpe")


def test_the_tiny_checkpoint():
    assert clean().hparams == HParams(n_vocab=320, n_ctx=64, n_embd=32, n_head=4, n_layer=2)
    assert {name: value.shape for name, value in clean().weights.items()} == variable_shapes(clean().hparams)
    stored = b"".join(clean().weights[name].tobytes() for name in sorted(clean().weights))
    assert stored == (TINY / DATA).read_bytes()


def test_extra_variables(folder):
    slots = {f"{name}/{slot}": value * np.nan for name, value in clean().weights.items() for slot in ("Adam", "Adam_1")}
    others = {"global_step": np.int64(7), "beta1_power": 0.9, "Variable_3": np.ones(3), "note": "text"}
    save(folder / "model.ckpt", clean().weights | slots | others)
    assert_clean(load(folder))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_weights(folder, dtype):
    weights = {name: value.astype(dtype) for name, value in clean().weights.items()}
    save(folder / "model.ckpt", weights)
    assert_clean(load(folder), weights)


@pytest.mark.parametrize("name", ["plain", "odd[name]"])
def test_a_sharded_checkpoint(folder, tmp_path, name):
    (folder / DATA).unlink()
    parts = [str(tmp_path / f"part{i}") for i in range(3)]
    for i, part in enumerate(parts):
        save(part, dict(list(clean().weights.items())[i::3]))
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=str(folder / "model.ckpt"), delete_old_dirs=False
    )
    folder = folder.rename(tmp_path / name)
    assert_clean(load(folder))
    (folder / "model.ckpt.data-00001-of-00003").unlink()
    assert_refused(folder, "data-00001-of-00003 is missing")


@pytest.mark.parametrize(
    ("name", "resave"),
    [
        ("hparams.json", lambda text: text.replace("{", '{"learning_rate": 1e-4, "dtype": "float32",')),
        ("hparams.json", lambda text: '{"n_head": 4.0}'),
        ("encoder.json", lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True, ensure_ascii=False)),
        ("vocab.bpe", lambda text: text.rstrip("\n")),
        ("vocab.bpe", lambda text: f"\n{text}\n\n"),
        ("vocab.bpe", lambda text: text.partition("\n")[2]),
        *[(name, lambda text: "\ufeff" + text.replace("\n", "\r\n")) for name in (*SIDE_FILES, "checkpoint")],
    ],
)
def test_text_files_as_people_save_them(folder, name, resave):
    (folder / name).write_bytes(resave((folder / name).read_bytes().decode()).encode())
    assert_clean(load(folder))


@pytest.mark.parametrize("missing", [SIDE_FILES, *[[name] for name in SIDE_FILES]])
def test_an_official_size_supplies_what_a_run_lacks(host, folder, missing):
    for name in missing:
        (folder / name).unlink()
    assert_clean(load(folder))
    assert load_encoder(folder).encoder == clean().encoder.encoder
    assert not host.starts("model.safetensors")


@pytest.mark.parametrize("missing", [SIDE_FILES, SIDE_FILES[1:], *[[name] for name in SIDE_FILES]])
def test_any_other_size_is_never_guessed(folder, missing):
    for name in missing:
        (folder / name).unlink()
    assert_refused(folder, f"lacks {', '.join(missing)}, and")


@pytest.mark.parametrize("name", [*SIDE_FILES, "checkpoint", INDEX, DATA])
@pytest.mark.parametrize(("content", "cause"), [(LFS_POINTER, "is a Git LFS pointer"), (HTML_PAGE, "is an HTML")])
def test_a_stand_in_for_any_file(folder, name, content, cause):
    (folder / name).write_bytes(content)
    assert_refused(folder, f"{folder / name} {cause}")


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        *[(name, lambda data: b"", "is empty") for name in (*SIDE_FILES, INDEX, DATA)],
        *[(name, lambda data: data[:-5], "is cut off") for name in (INDEX, DATA)],
        *[(name, lambda data: data.decode().encode("utf-16"), "is not UTF-8") for name in SIDE_FILES],
        (DATA, lambda data: data[:99] + b"\xff" + data[100:], "fails its checksum"),
        (INDEX, lambda data: data[:99] + b"\xff" + data[100:], "is cut off, damaged"),
        (INDEX, lambda data: data[:-48] + b"\0\0\0" + b"\xff" * 6 + b"\x7f" + data[-38:], "is cut off, damaged"),
        ("hparams.json", lambda data: data[:-5], "is not valid JSON"),
        ("hparams.json", lambda data: b"[" * 100_000, "is not valid JSON"),
        ("encoder.json", lambda data: b"[]", "holds [], not a JSON object"),
        ("encoder.json", lambda data: data.replace(b": 5,", b": 6,"), 'gives "\'" the id 6'),
        ("encoder.json", lambda data: data.replace(b'"!"', b'"<unk>"'), "has no token for the byte 0x21"),
        ("vocab.bpe", lambda data: data + b"a b c\n", "has 'a b c' as line 65"),
        ("vocab.bpe", lambda data: data + b"q z\n", "merges 'q' and 'z', but encoder.json lacks"),
        ("vocab.bpe", lambda data: b"\n".join(data.split(b"\n")[:-2]), "has no merge for 'Ġev' of encoder.json"),
    ],
)
def test_a_damaged_file(folder, name, damage, cause):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    assert_refused(folder, f"{folder / name} {cause}")


@pytest.mark.parametrize("name", [INDEX, DATA])
def test_half_of_a_checkpoint(folder, name):
    (folder / name).unlink()
    assert_refused(folder, f"{name} is missing")


@pytest.mark.parametrize("name", ["n_vocab", "n_ctx", "n_embd", "n_layer"])
@pytest.mark.parametrize("change", [-1, 1, 10**12])
def test_hparams_that_disagree_with_the_tensors(folder, name, change):
    true = getattr(clean().hparams, name)
    edit_json(folder / "hparams.json", **{name: true + change})
    assert_refused(folder, f"hparams.json sets {name} to {true + change}", f"have {true};")


@pytest.mark.parametrize("n_head", [0, -4, 5, 10**12, "4", 4.5, True, None])
def test_an_impossible_head_count(folder, n_head):
    edit_json(folder / "hparams.json", n_head=n_head)
    assert_refused(folder, "hparams.json", "n_head")


def test_hparams_without_a_head_count(folder):
    edit_json(folder / "hparams.json", without=["n_head"])
    assert_refused(folder, "hparams.json has no n_head")


@pytest.mark.parametrize(("edit", "count"), [({"<pad>": 320}, 321), ({"without": ["<|endoftext|>"]}, 319)])
def test_a_vocabulary_that_disagrees_with_the_tensors(folder, edit, count):
    edit_json(folder / "encoder.json", **edit)
    assert_refused(folder, f"encoder.json has {count} tokens", "embeddings for 320")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("model/h1/mlp/c_fc/b", None, "lacks the tensor"),
        ("model/wte", None, "lacks the tensor"),
        ("model/wpe", np.zeros(3, np.float32), "of shape [3]"),
        ("model/ln_f/g", np.zeros(33, np.float32), "of shape [33], where GPT-2 has [32]"),
        ("model/ln_f/g", np.zeros(32, np.int8), "of type int8"),
        ("model/ln_f/g", np.float32([*range(31), np.nan]), "NaN"),
        ("model/ln_f/g", np.float32([-np.inf, *range(31)]), "infinite"),
        ("model/lm_head/w", np.zeros((320, 32), np.float32), "that GPT-2 does not have"),
    ],
)
def test_a_wrong_tensor(folder, name, value, cause):
    weights = clean().weights | {name: value}
    save(folder / "model.ckpt", {key: value for key, value in weights.items() if value is not None})
    assert_refused(folder, INDEX, name, cause)


def test_another_architecture(folder):
    save(folder / "model.ckpt", {"bert/embeddings/word_embeddings": np.ones((5, 4), np.float32)})
    assert_refused(folder, "another architecture", "bert/embeddings")


def test_limits(folder, monkeypatch):
    monkeypatch.setattr(tensors, "_memory_bytes", lambda: 100_000)
    assert_refused(folder, "GB of memory")
    with (folder / "encoder.json").open("ab") as file:
        file.truncate(files.MAX_TEXT_BYTES + 1)
    assert_refused(folder, "encoder.json", "over the limit")


def test_a_folder_in_place_of_a_file(folder):
    (folder / "vocab.bpe").unlink()
    shutil.copytree(TINY, folder / "vocab.bpe")
    assert_refused(folder, "vocab.bpe is not a regular file")
