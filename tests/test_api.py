import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from gpt2_tf import GPT2, GPT2Error, Request


def test_every_form_of_a_prompt_gives_the_same(tiny):
    ids = tiny.encoder.encode("The one")
    forms = ["The one", ids, tuple(ids), np.array(ids), tf.constant(ids), Request("The one"), Request(ids, top_k=0)]
    assert len({tuple(done.ids) for done in tiny.generate(iter(forms), seed=1, max_new_tokens=6)}) == 1


def test_defaults_and_empty_cases(tiny):
    assert tiny.generate([]) == []
    assert len(tiny.generate("a", ignore_eos=True)[0].ids) == tiny.hparams.n_ctx // 2
    assert tiny.generate("", seed=1)[0].ids == tiny.generate([[319]], seed=1)[0].ids
    for options in ({}, {"num_beams": 2}):
        (done,) = tiny.generate("a", max_new_tokens=0, **options)
        assert (done.text, done.ids, done.logprobs, done.finish_reason) == ("", [], [], "length")
    assert list(tiny.stream("a", max_new_tokens=0)) == []


def test_truncate_prompt_and_allow_special(tiny):
    def ids(prompt, **options):
        return tiny.generate([prompt], seed=0, max_new_tokens=5, **options)[0].ids

    assert ids(list(range(100)), truncate_prompt=True) == ids(list(range(36, 100)))
    assert ids("<|endoftext|>", allow_special=True) == ids([319]) != ids("<|endoftext|>")


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        ([[320]], {}, "token id 320"),
        (["a", [-1]], {}, r"prompts\[1\]: token id -1"),
        ([[1] * 65], {}, "65 tokens.*truncate_prompt"),
        ([464, 18], {}, "list of ids"),
        ([[1.0]], {}, "list of ids"),
        ([None], {}, "list of ids"),
        ([np.ones((2, 2), int)], {}, "list of ids"),
        (b"a", {}, "give a string"),
        ("\ud800", {}, "surrogate"),
        ("a", {"temperature": -1}, "temperature is -1"),
        ("a", {"temperature": float("nan")}, "temperature is nan"),
        ("a", {"temperature": float("inf")}, "temperature is inf"),
        ("a", {"top_p": 0}, "1 means off"),
        ("a", {"top_k": 1.5}, "whole number"),
        ("a", {"top_k": True}, "whole number"),
        ("a", {"max_new_tokens": -1}, "max_new_tokens is -1"),
        ("a", {"repetition_penalty": 0}, "repetition_penalty is 0"),
        ("a", {"seed": 2**63 - 1, "n": 2}, "seed"),
        ("a", {"batch_size": 0}, "batch_size is 0"),
        ("a", {"ignore_eos": "false"}, "boolean"),
        ("a", {"stop": ""}, "not empty"),
        ("a", {"topk": 3}, "did you mean top_k"),
        ("a", {"num_beams": 2, "top_k": 3}, "takes no top_k"),
        ("a", {"num_beams": 2, "stop": "."}, "takes no stop"),
        ("a", {"num_beams": 2, "n": 3}, "no more results"),
        ("a", {"num_beams": 2, "max_new_tokens": 65}, "at most 64"),
    ],
)
def test_mistakes_get_one_line(tiny, prompts, options, message):
    with pytest.raises(GPT2Error, match=message) as caught:
        tiny.generate(prompts, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("options", [{"n": 2}, {"num_beams": 2}, {"top_p": 2}])
def test_a_stream_refuses_before_it_is_read(tiny, options):
    with pytest.raises(GPT2Error):
        tiny.stream("a", **options)


def test_a_missing_model_and_a_wrong_precision(tmp_path):
    with pytest.raises(GPT2Error, match="absent"):
        GPT2.load(tmp_path / "absent")
    with pytest.raises(GPT2Error, match="float16"):
        GPT2.load(precision="float16")


def test_importing_the_package_leaves_tensorflow_alone():
    program = "import sys; from gpt2_tf import Request, GPT2Error; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
