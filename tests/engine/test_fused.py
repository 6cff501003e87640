"""Fused steps change no answer, and never use stale weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpt2_tf import GPT2, Request
from gpt2_tf.engine import upgrades
from tests.builders import assert_same, fused_tiny, random_request
from tests.records import TINY


@pytest.mark.parametrize("packs", [False, True])
def test_fused_steps_give_what_stages_give_also_in_threads(tiny, packs):
    gpt2, rng = fused_tiny(rows=(8, 32), packs=packs), np.random.default_rng(0)
    assert all(map(gpt2.model.derived(upgrades.Upgrades).own, (2, 32)))
    calls = [[random_request(rng, tiny.hparams) for _ in range(rows)] for rows in (30, 9, 3)]
    calls.append([Request("The", num_beams=4, n=2, max_new_tokens=12)])
    with ThreadPoolExecutor(4) as pool:
        for ours, call in zip(pool.map(gpt2.generate, calls), calls, strict=True):
            assert_same(ours, tiny.generate(call))


@pytest.mark.parametrize("rows", [1, 7])
def test_several_steps_in_a_row_end_where_single_steps_do(tiny, rows, passes):
    gpt2 = fused_tiny(rows=(rows,), drafts=False)
    ends = [{"ignore_eos": True}, {"stop": "e"}, {"stop": ["ab", "th"], "top_p": 0.9}, {"top_k": 100}, {"top_k": 5}]
    for seed, options in enumerate(ends):
        call = [Request([5] * (3 + 9 * row), seed=seed, max_new_tokens=100 - row, **options) for row in range(rows)]
        passes.clear()
        ours = gpt2.generate(call)
        assert seed or len(passes) < 40 * rows
        assert_same(ours, tiny.generate(call))


def test_steps_are_fused_at_the_call_after_enough_of_their_size(monkeypatch):
    monkeypatch.setattr(upgrades, "SMALLEST_MODEL", 0)
    gpt2 = GPT2.load(TINY)
    made = gpt2.model.derived(upgrades.Upgrades)
    gpt2.generate("a", n=8, max_new_tokens=upgrades.STEPS_BEFORE_A_CALL, ignore_eos=True)
    assert not made.own(8)
    gpt2.generate("a", max_new_tokens=0)
    assert made.own(8)
    assert not any((made.own(32), made.drafter(1)))


def test_no_step_is_fused_past_the_allowance(monkeypatch):
    monkeypatch.setattr(upgrades._allowance, "_left", 0)
    made = fused_tiny(rows=(1, 32)).model.derived(upgrades.Upgrades)
    assert not any((made.own(32), made.drafter(1)))


def negate(models, ending):
    for variable in (variable for gpt2 in models for variable in gpt2.model.variables):
        if variable.name.endswith(f"{ending}:0"):
            variable.assign(-variable.numpy())


@pytest.mark.parametrize(
    ("precision", "ending", "packs"),
    [
        ("float32", "/w", False),
        ("float32", "ln_f/g", False),
        ("bfloat16", "/w", True),
        ("int8", "/w", True),
        ("int8", "ln_f/g", False),
    ],
)
def test_assigned_weights_are_followed(precision, ending, packs, passes):
    fresh, used = GPT2.load(TINY, precision=precision, drafts=False), fused_tiny((1,), packs, precision=precision)
    options = {"temperature": 0, "no_repeat_ngram_size": 1, "ignore_eos": True}
    before = used.generate("a", **options)
    assert used.model.derived(upgrades.Upgrades).own(2)
    assert before[0].ids[:4] == fresh.generate("a", **options)[0].ids[:4]
    negate((fresh, used), ending)
    expected = fresh.generate("a", **options)
    passes.clear()
    assert used.generate("a", **options)[0].ids[:4] == expected[0].ids[:4] != before[0].ids[:4]
    assert np.count_nonzero(passes) < 16


def test_weights_assigned_between_the_results_of_one_call_are_followed():
    models = GPT2.load(TINY), fused_tiny(rows=(32,), packs=True)
    calls = [gpt2.generate_each([[n] for n in range(40)], batch_size=20, seed=0, ignore_eos=True) for gpt2 in models]
    assert len({tuple(next(call)[1].ids) for call in calls}) == 1
    negate(models, "/w")
    assert_same(*([done for _, done in call] for call in calls))
