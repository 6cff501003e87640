"""What the engine asks of XLA: which shapes, how much prefill and how many pages."""

import itertools

import numpy as np
import pytest

from gpt2_tf import Request, packing
from gpt2_tf.engine import store
from gpt2_tf.engine.steps import Steps
from tests.builders import assert_same, random_request

# As docs/generating.md lists them.
STEPS = {1, 2, 4, 8, 16, 24, 32, 48, 64}
PACKS = {16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 640, 768, 896, 1024}


@pytest.fixture
def spy(monkeypatch):
    def watch(gpt2, name, summary):
        steps, seen = gpt2.model.derived(Steps), []
        real = getattr(steps, name)
        monkeypatch.setattr(steps, name, lambda *arguments: (seen.append(summary(*arguments)), real(*arguments))[1])
        return seen

    return watch


def test_200_random_calls_use_only_the_documented_shapes(long_window, spy):
    steps = spy(long_window, "_decode", lambda handles, tokens, draws: tokens.tables.shape)
    packs = spy(long_window, "prefill", lambda handles, tokens, *_: len(tokens))
    rng = np.random.default_rng(0)
    for _ in range(200):
        requests = [random_request(rng, long_window.hparams, most_new=4) for _ in range(rng.integers(1, 6))]
        long_window.generate(requests, batch_size=int(rng.integers(1, 65)))
    assert set(steps) <= {(size, 32) for size in STEPS}
    assert set(packs) <= set(PACKS)
    assert len(steps) > 100


def test_attention_within_a_pack_has_only_the_documented_reaches(long_window, monkeypatch):
    monkeypatch.setattr(packing, "stage", lambda *_: lambda q, k, v, positions, reach, heads: int(reach))
    for longest, due in {1: 128, 128: 128, 129: 256, 256: 256, 257: 1024, 1024: 1024}.items():
        positions = np.arange(1024, dtype=np.int32) % longest
        assert packing._attention(long_window.model, positions, jit=True)(0, None, None, None) == due


def test_samples_of_a_prompt_share_one_prefill_and_keep_to_the_batch_size(tiny, spy):
    prefilled = spy(tiny, "prefill", lambda handles, tokens, positions, *_: np.count_nonzero(positions))
    rows = spy(tiny, "decode", lambda handles, queries: len({query.row for query in queries}))
    assert len(tiny.generate([list(range(12))], n=30, batch_size=3, max_new_tokens=2, ignore_eos=True)) == 30
    assert prefilled == [10]
    assert max(rows) == 3


@pytest.mark.parametrize("batch_size", [1, 5, None])
def test_a_shared_beginning_is_computed_once(long_window, spy, batch_size):
    rng = np.random.default_rng(0)
    shared = rng.integers(319, size=200).tolist()
    prompts = [shared + rng.integers(319, size=size).tolist() for size in (9, 0, 1, 25, 70, 130, 60, 9)]
    requests = [Request(prompt, seed=1, max_new_tokens=int(rng.integers(1, 40))) for prompt in (*prompts, prompts[5])]
    alone = [long_window.generate(request)[0] for request in requests]
    fed = (
        spy(long_window, "prefill", lambda handles, tokens, positions, *_: positions),
        spy(long_window, "extend", lambda handles, tokens: tokens.positions),
    )
    assert_same(long_window.generate(requests, batch_size=batch_size), alone)
    positions = np.concatenate([*fed[0], *fed[1]])
    assert np.count_nonzero((positions > 0) & (positions < 192)) == 191


@pytest.mark.parametrize("seed", range(3))
def test_prompts_that_branch_anywhere_give_what_they_give_alone(long_window, seed):
    rng, prompts = np.random.default_rng(seed), [[1]]
    for _ in range(14):
        stem = prompts[rng.integers(len(prompts))][: rng.choice([31, 32, 33, 64, 65, 999])]
        prompts.append(stem + rng.integers(319, size=rng.choice([0, 1, 70])).tolist())
    requests = [
        Request(prompt, seed=seed, max_new_tokens=int(rng.integers(1, 40)), n=2, num_beams=int(rng.choice([1, 1, 2])))
        for prompt in prompts
    ]
    alone = [done for request in requests for done in long_window.generate(request)]
    assert_same(long_window.generate(requests, batch_size=int(rng.integers(2, 9))), alone)


def test_pages_are_used_again(tiny, spy):
    cleared = spy(tiny, "clear", lambda handles, pages: pages.max())
    tiny.generate([[n] * 40 for n in range(50)], batch_size=2, max_new_tokens=8)
    assert max(cleared) == 4


def test_a_cache_that_grows_and_starts_as_rubbish_gives_the_same(tiny, monkeypatch):
    requests = [random_request(np.random.default_rng(seed), tiny.hparams) for seed in range(8)]
    expected = tiny.generate(requests)
    monkeypatch.setattr(store, "FULL_ROWS", 2)
    monkeypatch.setattr(store.tf.raw_ops, "Empty", lambda shape, dtype: store.tf.fill(shape, np.nan))
    assert_same(tiny.generate(requests), expected)


def test_prompts_are_read_lazily_and_come_out_in_order(tiny):
    read = itertools.count()
    results = tiny.generate_each(([next(read) % 320] for _ in itertools.count()), batch_size=2, max_new_tokens=2)
    assert [index for index, _ in itertools.islice(results, 20)] == list(range(20))
    assert next(read) < 40
