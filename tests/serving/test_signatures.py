"""The default export of a small model, through the server's loader with XLA disabled."""

import sys

import numpy as np
import pytest

from gpt2_tf.serving.checks import MAX_ROWS, MAX_TEXT_BYTES
from gpt2_tf.serving.signatures import INPUTS
from tests.serving.client import columns, generate_row, id_inputs
from tests.serving.expected import PROSE, completions, mixed_rows

ONE_TOKEN = "\x01"  # No merge takes it.
FAILED = {"text": "", "ids": [], "length": 0, "finish_reason": ""}


def test_the_stored_contract(client):
    def described(tensors):
        assert all(x.tensor_shape.dim[0].size == -1 for x in tensors.values())
        kinds = {1: "float32", 3: "int32", 7: "string", 9: "int64"}
        return " ".join(
            f"{name}:{kinds[x.dtype]}{'[]' * (len(x.tensor_shape.dim) - 1)}" for name, x in sorted(tensors.items())
        )

    public = {name: signature for name, signature in client.signatures.items() if not name.startswith("__")}
    assert {name: (described(x.inputs), described(x.outputs)) for name, x in public.items()} == {
        "serving_default": ("prompt:string", "error:string finish_reason:string text:string"),
        "generate": (
            "max_new_tokens:int32 prompt:string repetition_penalty:float32 seed:int64 stop:string "
            "temperature:float32 top_k:int32 top_p:float32",
            "error:string finish_reason:string ids:int32[] length:int32 text:string",
        ),
        "score": ("text:string", "error:string length:int32 logprobs:float32[] perplexity:float32"),
        "next_token": ("ids:int32[] length:int32", "error:string logits:float32[]"),
        "encode": ("text:string", "error:string ids:int32[] length:int32"),
        "decode": ("ids:int32[] length:int32", "error:string text:string"),
    }


def test_generate_equals_python_over_several_waves(client, long_window):
    rows = mixed_rows(100, longest_prompt=900, longest_completion=80)
    replies = client.generate(rows)
    assert replies == completions(long_window, rows)
    assert {reply["finish_reason"] for reply in replies} == {"stop", "length"}


def test_rows_do_not_depend_on_neighbours_other_calls_or_earlier_ones(client):
    rows = mixed_rows(24, longest_prompt=200, longest_completion=40, seed=1)
    together = client.generate(rows)
    assert client.generate(rows[::-1]) == together[::-1]
    for _ in range(3):
        replies = client.at_once([("generate", columns(rows[first::8])) for first in range(8)])
        assert replies == [together[first::8] for first in range(8)]


def test_a_row_that_fills_the_window_ends_with_length(client, long_window):
    rows = [generate_row(ONE_TOKEN * size, max_new_tokens=2**31 - 1) for size in (1020, 1024)]
    replies = client.generate(rows)
    assert [(reply["length"], reply["finish_reason"]) for reply in replies] == [(5, "length"), (1, "length")]
    assert replies == completions(long_window, [rows[0] | {"max_new_tokens": 5}, rows[1] | {"max_new_tokens": 1}])


def test_bad_rows_get_their_reason_and_change_no_other(client):
    bad = [
        ({"prompt": ONE_TOKEN * 1025}, "the prompt has 1025 tokens"),
        ({"prompt": "a" * (MAX_TEXT_BYTES + 1)}, "the prompt has 131073 bytes"),
        ({"temperature": np.nan}, "temperature is nan"),
        ({"temperature": np.inf}, "temperature is inf"),
        ({"temperature": -1}, "temperature is -1"),
        ({"top_p": 0}, "1 means off"),
        ({"top_p": np.nan}, "top_p is nan"),
        ({"top_k": -1}, "top_k is -1"),
        ({"repetition_penalty": 0}, "repetition_penalty is 0"),
        ({"max_new_tokens": -(2**31)}, "max_new_tokens is -2147483648"),
        ({"seed": -1}, "seed is -1"),
        ({"stop": "é" * 1025}, "stop is too large"),
    ]
    good = generate_row("Hello", stop="é" * 1024)
    (alone,) = client.generate([good])
    assert alone["length"] == 8
    replies = client.generate([row for change, _ in bad for row in (good | change, good)])
    assert replies[1::2] == [alone] * len(bad)
    assert client.generate([good | change for change, _ in bad]) == replies[::2]
    for reply, (_, reason) in zip(replies[::2], bad, strict=True):
        assert reason in reply.pop("error")
        assert reply == FAILED


def test_extreme_options_in_range_work(client, long_window):
    extremes = [{"temperature": 1e9}, {"temperature": 1e-30}, {"top_k": 2**31 - 1}, {"top_p": 1e-30}]
    extremes += [{"repetition_penalty": 1e9}, {"repetition_penalty": 1e-9}, {"seed": 2**63 - 1}]
    rows = [generate_row("Hello", **options) for options in extremes]
    assert client.generate(rows) == completions(long_window, rows)


def test_invalid_utf8_is_read_as_replacement_characters(client):
    broken, repaired = client.generate([generate_row(b"a\xff\xfeb\xe2", stop=b"\xff"), generate_row("a��b�", stop="�")])
    assert broken == repaired


def test_serving_default_draws_fresh_seeds(client):
    replies = [reply for _ in range(2) for reply in client.call("serving_default", prompt=["Hello"] * 4)]
    assert len({reply["text"] for reply in replies}) > 4
    assert all(reply["finish_reason"] in ("stop", "length") and not reply["error"] for reply in replies)


def test_score(client, long_window):
    texts = ["", ONE_TOKEN, PROSE, ONE_TOKEN * 1025, *(PROSE * count for count in range(2, 12, 3))]
    *replies, too_long, too_large = client.call("score", text=[*texts, ONE_TOKEN * 1026, "a" * (MAX_TEXT_BYTES + 1)])
    for reply, score in zip(replies, long_window.score(texts), strict=True):
        np.testing.assert_allclose(reply["logprobs"], score.logprobs, atol=1e-4)
        assert (reply["perplexity"], reply["error"]) == (pytest.approx(score.perplexity or 0, rel=1e-4), "")
    assert "1026 tokens" in too_long.pop("error") and "131073 bytes" in too_large.pop("error")
    assert too_long == too_large == {"logprobs": [], "length": 0, "perplexity": 0}


def test_next_token(client, long_window):
    rng = np.random.default_rng(0)
    good = [rng.integers(0, 320, size).tolist() for size in (1, 1024, 7, 300)]
    bad = [([], "length is 0"), ([1] * 1025, "length is 1025"), ([1, 320], "id 320"), ([-1, 5], "id -1")]
    replies = client.call("next_token", **id_inputs([*good, *(ids for ids, _ in bad)]))
    for reply, ids in zip(replies, good, strict=False):
        np.testing.assert_allclose(reply["logits"], long_window.model([ids])["logits"][0, -1], atol=1e-4)
        assert reply["error"] == ""
    for reply, (_, reason) in zip(replies[len(good) :], bad, strict=True):
        assert reason in reply["error"] and not any(reply["logits"])
    assert "more than the row has" in client.call("next_token", ids=[[1, 2]], length=[3])[0]["error"]


def test_encode_and_decode(client, long_window):
    texts = ["", "a\n\nb  ", "१६\u2003<|endoftext|>", ONE_TOKEN * MAX_TEXT_BYTES]
    *encoded, too_large = client.call("encode", text=[*texts, "a" * (MAX_TEXT_BYTES + 1)])
    ids = [reply["ids"] for reply in encoded]
    assert ids == list(map(long_window.encoder.encode, texts))
    assert "131073 bytes" in too_large["error"]
    *decoded, outside = client.call("decode", **id_inputs([*ids, ids[2][:1], [320]]))
    assert decoded == [{"text": text, "error": ""} for text in [*texts, "\ufffd"]]
    assert outside["text"] == "" and "id 320" in outside["error"]
    assert "length is -1" in client.call("decode", ids=[[1]], length=[-1])[0]["error"]


@pytest.mark.parametrize("signature", INPUTS)
def test_requests_with_no_rows_or_too_many(client, signature):
    row = generate_row("a", text="a", ids=[1], length=1)
    assert client.call(signature, **{name: np.zeros((0, 0)) if name == "ids" else [] for name in row}) == []
    replies = client.call(signature, **columns([row] * (MAX_ROWS + 1)))
    assert [reply["error"] for reply in replies] == ["the request has 1025 rows; send at most 1,024 at a time"] * 1025


def test_inputs_of_unequal_rows_are_refused(client):
    replies = client.call("generate", **columns([generate_row("a")] * 2) | {"top_k": [1]})
    assert [reply["error"] for reply in replies] == ["top_k has 1 rows and prompt has 2; send as many"] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_bounded_and_given_back(client):
    # Padded to the long row, the attention weights alone would take 16 GB.
    prompts = [ONE_TOKEN * 1000] + ["a"] * (MAX_ROWS - 1)
    client.generate([generate_row("a")])
    before = client.memory("VmHWM")
    assert not any(reply["error"] for reply in client.generate([generate_row(prompt) for prompt in prompts]))
    assert not any(reply["error"] for reply in client.call("score", text=[prompt + "b" for prompt in prompts]))
    assert client.memory("VmHWM") - before < 500e6

    rows = [generate_row(ONE_TOKEN * 100, max_new_tokens=2)] * 64  # a cache of 3 MB
    sizes = [client.generate(rows) and client.memory("VmRSS") for _ in range(50)]
    assert sizes[-1] - sizes[9] < 60e6
