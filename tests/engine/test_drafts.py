"""Drafts change no answer."""

import numpy as np
import pytest

from gpt2_tf import GPT2, Request
from gpt2_tf.engine import upgrades
from gpt2_tf.engine.lookup import Lookup
from tests.builders import Reciter, assert_same, fused_tiny, random_request
from tests.records import TINY


@pytest.fixture(scope="module")
def plain():
    return GPT2.load(TINY, drafts=False)


@pytest.fixture(scope="module")
def with_drafter():
    gpt2 = fused_tiny(rows=(1, 4))
    assert gpt2.model.derived(upgrades.Upgrades).drafter(4)
    return gpt2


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
    assert Lookup([1, 2, 3, 4, 5], greedy=True).guess(4, drafts=[2, 3]).tokens == [4, 5, 2, 3]
    assert Lookup([7, 8, 9, 7], greedy=False).guess(5).tokens == []
    assert Lookup([1, 2, 3], greedy=True).guess(5).tokens == []


@pytest.mark.download
def test_124m_gives_the_same_once_it_has_a_drafter(gpt2_124m, passes):
    requests = [Request("The lighthouse keeper", temperature=0), Request("Dear Sir,", top_k=40, seed=1)]
    gpt2_124m.generate("Hello", max_new_tokens=upgrades.STEPS_BEFORE_A_CALL, no_repeat_ngram_size=1, ignore_eos=True)
    # Nine rows or more get no drafts.
    expected = gpt2_124m.generate(requests * 5, max_new_tokens=32, ignore_eos=True)[:2]
    passes.clear()
    assert [gpt2_124m.generate(one, max_new_tokens=32, ignore_eos=True)[0].ids for one in requests] == [
        done.ids for done in expected
    ]
    assert len(passes) < 32
