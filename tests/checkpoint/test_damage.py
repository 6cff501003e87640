"""Whatever is done to a folder, it loads or raises a one-line GPT2Error."""

import copy
import json
import random

import pytest

from gpt2_tf.checkpoint import load, load_encoder
from gpt2_tf.errors import GPT2Error
from tests.checkpoint.folders import (
    DATA,
    INDEX,
    assert_clean,
    contents,
    edit_json,
    keep_only_tokenizer_json,
    shard_safetensors,
)

ODD_VALUES = [None, True, 0, -1, 3, 2**70, 1.5, float("nan"), "", "x", "a\nb", "\ud800", [], [[]], {}, {"content": 1}]


def damage_bytes(rng, data):
    # Headers and footers are small, and they are where damage is least likely to meet a checksum.
    at = rng.choice([rng.randrange(len(data)), rng.randrange(min(len(data), 300)), len(data) - rng.randint(1, 48)])
    noise = rng.choice([rng.randbytes(1), rng.randbytes(8), b"\xff" * 6, b"\0", b"9", b"\n", b'"', b"\\"])
    cut = [data[:at], data[at:], data[:at] + data[at + 9 :]]
    return rng.choice([*cut, data[:at] + noise + data[at:], *[data[:at] + noise + data[at + len(noise) :]] * 4])


def damage_json(rng, value):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return copy.deepcopy(rng.choice(ODD_VALUES))
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    if rng.random() < 0.75:
        value[key] = damage_json(rng, value[key])
    elif isinstance(value, dict) and rng.random() < 0.5:
        value[rng.choice(["", "\ud800", "²", "9" * 5000])] = value.pop(key)
    else:
        del value[key]
    return value


def add_side_files(folder):
    edit_json(folder / "added_tokens.json", **{"<|endoftext|>": 319})
    edit_json(folder / "special_tokens_map.json", eos_token={"content": "!"}, additional_special_tokens=["?"])


@pytest.mark.parametrize("layout", [None, add_side_files, keep_only_tokenizer_json, shard_safetensors])
def test_damaged_folders(folder, hub_folder, layout):
    if layout:
        layout(folder := hub_folder)
    rng, originals, refused = random.Random(0), sorted(contents(folder).items()), 0
    for _ in range(400):
        name, data = rng.choice(originals)
        if rng.random() < 0.05:
            (folder / name).unlink()
        elif name.endswith(".json") and rng.random() < 0.7:
            (folder / name).write_text(json.dumps(damage_json(rng, json.loads(data))))
        else:
            (folder / name).write_bytes(damage_bytes(rng, data))
        try:
            encoder = load_encoder(folder)
            assert encoder.decode(encoder.encode("the é\n<|endoftext|>", allow_special=True)) == "the é\n<|endoftext|>"
            checkpoint = load(folder)
            if name in (INDEX, DATA):
                assert_clean(checkpoint)
        except GPT2Error as error:
            assert len(str(error).splitlines()) == 1
            refused += 1
        (folder / name).write_bytes(data)
    assert 200 < refused < 400
