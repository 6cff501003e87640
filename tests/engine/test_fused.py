"""Fused steps change no answer, and never use stale weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from gpt2_tf import GPT2, Request
from gpt2_tf.engine import upgrades
from gpt2_tf.pinned import Pinned
from tests.builders import assert_same, fused_tiny, random_model, random_request
from tests.records import TINY


def test_fused_steps_give_what_stages_give_also_in_threads(tiny):
    gpt2, rng = fused_tiny(rows=(8, 32)), np.random.default_rng(0)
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
    ("precision", "ending"), [("float32", "/w"), ("int8", "ln_f/g"), ("bfloat16", "/w"), ("int8", "/w")]
)
def test_assigned_weights_are_followed(precision, ending, passes):
    fresh, used = GPT2.load(TINY, precision=precision, drafts=False), fused_tiny(rows=(1,), precision=precision)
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
    models = GPT2.load(TINY), fused_tiny(rows=(32,))
    calls = [gpt2.generate_each([[n] for n in range(40)], batch_size=20, seed=0, ignore_eos=True) for gpt2 in models]
    assert len({tuple(next(call)[1].ids) for call in calls}) == 1
    negate(models, "/w")
    assert_same(*([done for _, done in call] for call in calls))


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_the_pack_once_mark_reaches_xla_for_every_matrix(precision):
    model = random_model(np.random.default_rng(0), precision, n_vocab=512, n_ctx=8, n_embd=256, n_head=4, n_layer=2)
    pinned = Pinned(model, packs=True)

    @tf.function(jit_compile=True)
    def run(x):
        return pinned.logits(pinned.hidden_states(x, lambda _, q, k, v: q + k + v, jit=True)[-1], jit=True)

    program = run.experimental_get_compiler_ir(tf.ones([8, 256]))(stage="optimized_hlo")
    assert program.partition("ENTRY")[2].count('is_constant="true"') >= 2 * 4 + 1
