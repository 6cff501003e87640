"""transformers' folders: the forms that load, and the faults that are named."""

import pickle

import ml_dtypes
import numpy as np
import pytest

from gpt2_tf.checkpoint import load, load_encoder
from gpt2_tf.checkpoint.write import convert
from gpt2_tf.hparams import HParams
from tests.checkpoint.folders import (
    HTML_PAGE,
    LFS_POINTER,
    assert_clean,
    assert_refused,
    clean,
    edit_json,
    edit_safetensors,
    keep_only_tokenizer_json,
    shard_safetensors,
)

WTE = "transformer.wte.weight"
MASKS = {"transformer.h.0.attn.bias": np.tri(64, dtype=bool), "h.1.attn.masked_bias": np.array(-1e4, np.float32)}


@pytest.mark.parametrize(
    "change",
    [
        lambda tensors: {key.removeprefix("transformer."): value for key, value in tensors.items()},
        lambda tensors: tensors | MASKS | {"multiple_choice_head.summary.weight": np.ones((1, 32), np.float32)},
        lambda tensors: tensors | {"lm_head.weight": tensors[WTE].copy()},
        lambda tensors: {key.replace(WTE, "lm_head.weight"): value for key, value in tensors.items()},
    ],
)
def test_tensor_names(hub_folder, change):
    edit_safetensors(hub_folder, change)
    assert_clean(load(hub_folder))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_weights(hub_folder, dtype):
    edit_safetensors(hub_folder, lambda tensors: {key: value.astype(dtype) for key, value in tensors.items()})
    assert_clean(load(hub_folder), {name: value.astype(dtype) for name, value in clean().weights.items()})


@pytest.mark.parametrize("rearrange", [keep_only_tokenizer_json, shard_safetensors])
def test_other_layouts(hub_folder, rearrange):
    rearrange(hub_folder)
    assert_clean(load(hub_folder))


def test_settings_that_change_nothing(hub_folder):
    same = {"activation_function": "gelu_pytorch_tanh", "n_inner": 128, "reorder_and_upcast_attn": True, "n_ctx": 1024}
    edit_json(hub_folder / "config.json", without=["n_head", "model_type"], num_attention_heads=4, **same)
    assert_clean(load(hub_folder))


@pytest.mark.parametrize(
    ("file", "name", "value"),
    [
        ("config.json", "model_type", "gpt_neo"),
        ("config.json", "activation_function", "gelu"),
        ("config.json", "tie_word_embeddings", False),
        ("config.json", "scale_attn_weights", False),
        ("config.json", "scale_attn_by_inverse_layer_idx", True),
        ("config.json", "layer_norm_epsilon", 1e-6),
        ("config.json", "n_inner", 64),
        ("config.json", "add_cross_attention", True),
        ("config.json", "auto_map", {"AutoModel": "custom.Model"}),
        ("config.json", "n_positions", 65),
        ("config.json", "n_layer", 1),
        ("tokenizer_config.json", "add_prefix_space", True),
        ("tokenizer_config.json", "add_bos_token", True),
        ("tokenizer.json", "normalizer", {"type": "NFKC"}),
        ("tokenizer.json", "pre_tokenizer", {"type": "Whitespace"}),
        ("tokenizer.json", "pre_tokenizer", {"type": "ByteLevel", "add_prefix_space": True}),
        ("tokenizer.json", "post_processor", {"type": "TemplateProcessing", "special_tokens": {"<s>": {}}}),
        ("tokenizer.json", "model", {"type": "WordPiece"}),
    ],
)
def test_a_setting_that_computes_something_else_is_named(hub_folder, file, name, value):
    if file == "tokenizer.json":
        keep_only_tokenizer_json(hub_folder)
    edit_json(hub_folder / file, **{name: value})
    assert_refused(hub_folder, f"{file} sets {name}")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors | {"lm_head.weight": tensors[WTE] + 1}, "untied output, lm_head.weight"),
        (lambda tensors: tensors | {"lm_head.bias": np.ones(320, np.float32)}, "untied output, lm_head.bias"),
        (lambda tensors: tensors | {"wte.weight": tensors[WTE] + 1}, "twice"),
        (lambda tensors: tensors | {"h.0.attn.c_attn.lora_A.weight": tensors[WTE] + 1}, "lora_A.weight that GPT-2"),
        (lambda tensors: tensors | {WTE: tensors[WTE] * np.nan}, f"NaN or infinite values in {WTE}"),
        (
            lambda tensors: {k: v for k, v in tensors.items() if "1.ln_2" not in k},
            "lacks the tensor transformer.h.1.ln_2",
        ),
        (lambda tensors: {"model.embed_tokens.weight": tensors[WTE]}, "another architecture"),
    ],
)
def test_wrong_tensors(hub_folder, change, cause):
    edit_safetensors(hub_folder, change)
    assert_refused(hub_folder, "model.safetensors", cause)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "vocab.json", "merges.txt", "tokenizer.json"])
@pytest.mark.parametrize(("content", "cause"), [(LFS_POINTER, "a Git LFS"), (HTML_PAGE, "an HTML"), (b"", "empty")])
def test_a_stand_in_for_any_file(hub_folder, name, content, cause):
    (hub_folder / name).write_bytes(content)
    assert_refused(hub_folder, f"{name} is {cause}")


def test_cut_off_weights(hub_folder):
    weights = hub_folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert_refused(hub_folder, "model.safetensors is cut off")


def test_shards_stay_in_the_folder(hub_folder):
    shard_safetensors(hub_folder)
    edit_json(hub_folder / "model.safetensors.index.json", weight_map={WTE: "../other.safetensors"})
    assert_refused(hub_folder, "lists '../other.safetensors'")


def test_pickles_are_refused(hub_folder):
    (hub_folder / "model.safetensors").unlink()
    (hub_folder / "pytorch_model.bin").write_bytes(pickle.dumps(clean().weights))
    for model in (hub_folder, hub_folder / "pytorch_model.bin"):
        assert_refused(model, "pytorch_model.bin", "never loaded", "safetensors")


@pytest.mark.parametrize("style", ["added_tokens.json", "tokenizer_config.json", "tokenizer.json"])
def test_added_tokens_load_and_survive_conversion(hub_folder, tmp_path, style):
    entries = [{"id": 320, "content": "new é"}, {"id": 321, "content": "<|eos|>", "special": True}]
    edit_safetensors(hub_folder, lambda tensors: tensors | {WTE: np.vstack([tensors[WTE], tensors[WTE][:2]])})
    edit_json(hub_folder / "config.json", vocab_size=322)
    assert_refused(hub_folder, "vocab.json has 320 tokens", "embeddings for 322")
    if style == "added_tokens.json":
        edit_json(hub_folder / style, **{entry["content"]: entry["id"] for entry in entries})
        edit_json(hub_folder / "special_tokens_map.json", eos_token={"content": "<|eos|>"})
    elif style == "tokenizer_config.json":
        edit_json(hub_folder / style, added_tokens_decoder={e.pop("id"): e for e in entries}, eos_token="<|eos|>")
    else:
        keep_only_tokenizer_json(hub_folder)
        edit_json(hub_folder / style, added_tokens=entries)
        edit_json(hub_folder / "config.json", eos_token_id=321)
    there = convert(hub_folder, tmp_path / "there", "openai")
    for folder in (hub_folder, there, convert(there, tmp_path / "back", "transformers")):
        encoder = load(folder).encoder
        assert (encoder.added_tokens, encoder.end_of_text) == ({"new é": 320}, 321)
        assert encoder.encode("!new é<|eos|><|endoftext|>", allow_special=True) == [0, 320, 321, 319]
        assert encoder.encode("new é<|eos|>") == [320, *clean().encoder.encode("<|eos|>")]
        assert encoder.decode([320, 321]) == "new é<|eos|>"


def test_an_added_token_that_would_be_matched_differently(hub_folder):
    edit_json(hub_folder / "tokenizer_config.json", added_tokens_decoder={320: {"content": "<x>", "lstrip": True}})
    assert_refused(hub_folder, "sets lstrip for the token '<x>'")


def test_what_transformers_itself_saves(tmp_path):
    transformers = pytest.importorskip("transformers")
    vocabulary = clean().encoder
    tokenizer = transformers.GPT2Tokenizer(vocab=vocabulary.encoder, merges=vocabulary.merges)
    tokenizer.add_tokens(["<name>", "two words"])
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_positions=16, n_embd=8, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)

    checkpoint = load(tmp_path)
    assert checkpoint.hparams == HParams(n_vocab=323, n_ctx=16, n_embd=8, n_head=2, n_layer=1)
    expected = model.transformer.h[0].mlp.c_fc.weight.detach().numpy()
    np.testing.assert_array_equal(checkpoint.weights["model/h0/mlp/c_fc/w"], expected[None])
    text = "the <name> said  two words<pad> <|endoftext|> é"
    assert load_encoder(tmp_path).encode(text, allow_special=True) == tokenizer.encode(text)
    again = transformers.AutoTokenizer.from_pretrained(convert(tmp_path, tmp_path / "again", "transformers"))
    assert again.encode(text) == tokenizer.encode(text)
