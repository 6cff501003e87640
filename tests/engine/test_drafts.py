"""Drafts and pinned matrices change no answer."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from gpt2_tf import GPT2, Request
from gpt2_tf.engine import narrow
from gpt2_tf.engine.jobs import Sample
from gpt2_tf.engine.lookup import Lookup
from gpt2_tf.linear import Packed, multiply
from tests.builders import Reciter, random_request
from tests.records import TINY


@pytest.fixture(scope="module")
def plain():
    return GPT2.load(TINY, drafts=False)


@pytest.fixture(scope="module")
def with_drafter():
    gpt2 = GPT2.load(TINY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(narrow, "SMALLEST_MODEL", 0)
        patch.setattr(narrow, "STEPS_BEFORE_A_CALL", 0)
        gpt2.generate("a", max_new_tokens=1)
    assert gpt2.model.derived(narrow.Narrow).drafter
    return gpt2


@pytest.fixture
def passes(monkeypatch):
    """How many drafts each checking step had."""
    seen, advance = [], Sample.advance
    monkeypatch.setattr(Sample, "advance", lambda job, *new: (seen.append(len(job.row.drafts)), advance(job, *new)))
    return seen


def assert_same(ours, expected):
    assert [(done.ids, done.text) for done in ours] == [(done.ids, done.text) for done in expected]
    assert_allclose(*(np.concatenate([done.logprobs for done in side]) for side in (ours, expected)), atol=1e-4)


@pytest.mark.parametrize("drafting", ["tiny", "with_drafter"])
@pytest.mark.parametrize("batch_size", [1, 2, 3, 8])
def test_drafts_on_or_off_give_the_same(request, plain, drafting, batch_size):
    rng = np.random.default_rng(batch_size)
    requests = [random_request(rng, plain.hparams, most_new=50) for _ in range(10)]
    requests += [Request([5, 6] * 9, temperature=0, max_new_tokens=90), Request("a", seed=1, stop="e")]
    assert_same(request.getfixturevalue(drafting).generate(requests, batch_size=batch_size), plain.generate(requests))


def test_drafts_save_steps(tiny, with_drafter, passes):
    (done,) = Reciter(tiny.encoder).of([1, 2, 3, 4] * 15).generate([[5]], temperature=0, max_new_tokens=60)
    assert done.ids == [1, 2, 3, 4] * 15
    assert len(passes) < 20
    passes.clear()
    with_drafter.generate([[5]], seed=0, max_new_tokens=60, ignore_eos=True)
    assert len(passes) < 20


def test_guesses_that_miss_are_soon_not_tried(tiny, passes):
    tiny.generate([[5]], temperature=100, top_k=30, seed=0, max_new_tokens=300, ignore_eos=True)
    assert np.count_nonzero(passes) < 6


def test_lookup_copies_what_followed_the_longest_match():
    assert Lookup([1, 2, 3, 9, 2, 4, 1, 2], greedy=True).guess(3).tokens == [3, 9, 2]
    assert Lookup([7, 8, 7, 8], greedy=True).guess(5).tokens == [7, 8, 7, 8, 7]
    assert Lookup([1, 2, 3], greedy=True).guess(5).tokens == []


@pytest.mark.download
def test_124m_gives_the_same_once_it_has_a_drafter(gpt2_124m, passes):
    requests = [Request("The lighthouse keeper", temperature=0), Request("Dear Sir,", top_k=40, seed=1)]
    gpt2_124m.generate("Hello", max_new_tokens=narrow.STEPS_BEFORE_A_CALL, no_repeat_ngram_size=1, ignore_eos=True)
    # Nine rows or more get no drafts.
    expected = gpt2_124m.generate(requests * 5, max_new_tokens=32, ignore_eos=True)[:2]
    passes.clear()
    assert [gpt2_124m.generate(one, max_new_tokens=32, ignore_eos=True)[0].ids for one in requests] == [
        done.ids for done in expected
    ]
    assert len(passes) < 32


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_assigned_matrices_are_followed(precision, monkeypatch, passes):
    fresh, used = GPT2.load(TINY, precision=precision, drafts=False), GPT2.load(TINY, precision=precision)
    fresh.model.derived(narrow.Narrow)
    monkeypatch.setattr(narrow, "SMALLEST_MODEL", 0)
    monkeypatch.setattr(narrow, "STEPS_BEFORE_A_CALL", 0)
    options = {"temperature": 0, "no_repeat_ngram_size": 1, "ignore_eos": True}
    before = used.generate("a", **options)
    assert before[0].ids[:4] == fresh.generate("a", **options)[0].ids[:4]
    for variable in (*fresh.model.variables, *used.model.variables):
        if variable.name.endswith("/w:0"):
            variable.assign(-variable.numpy())
    expected = fresh.generate("a", **options)
    passes.clear()
    assert used.generate("a", **options)[0].ids[:4] == expected[0].ids[:4] != before[0].ids[:4]
    assert np.count_nonzero(passes) < 16


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16, tf.int8], ids=lambda dtype: dtype.name)
def test_the_pack_once_mark_still_reaches_xla(dtype):
    matrix = Packed((tf.ones([1, 256, 512], dtype), tf.ones([1, 256, 512], dtype)), tf.constant(0))
    weights = {"m/w": matrix, "m/scale": tf.ones([512])}
    compiled = tf.function(lambda weights, x: multiply(weights, "m", x), jit_compile=True)
    program = compiled.experimental_get_compiler_ir(weights, tf.ones([8, 256]))(stage="optimized_hlo")
    assert program.count('is_constant="true"') >= 2
