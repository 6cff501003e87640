"""Batching, caching, streaming and threads never change an answer."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpt2_tf import Request
from gpt2_tf.engine.jobs import Sample
from tests.builders import random_options, random_request
from tests.oracle import Oracle, distribution
from tests.records import TINY


def ids_of(completions):
    return [done.ids for done in completions]


@pytest.mark.parametrize("seed", range(4))
def test_a_request_gives_the_same_alone_in_any_batch_and_streamed(tiny, seed):
    rng = np.random.default_rng(seed)
    requests = [random_request(rng, tiny.hparams) for _ in range(20)]
    alone = [tiny.generate(request)[0] for request in requests]
    for batch_size in (int(rng.integers(2, 9)), None):
        order = rng.permutation(len(requests))
        for done, at in zip(tiny.generate([requests[at] for at in order], batch_size=batch_size), order, strict=True):
            assert (done.ids, done.text, done.finish_reason) == (alone[at].ids, alone[at].text, alone[at].finish_reason)
            assert_allclose(done.logprobs, alone[at].logprobs, atol=1e-4)
    assert ["".join(tiny.stream(request)) for request in requests] == [done.text for done in alone]


def check_against_numpy(gpt2, prompt, done, options, steps):
    oracle, window, ids, start = Oracle(gpt2.model), gpt2.hparams.n_ctx, list(prompt), 0
    for step, (token, logprob) in enumerate(zip(done.ids, done.logprobs, strict=True)):
        start = len(ids) - window // 2 if len(ids) - start > window else start
        if step in steps:
            logits = oracle.run(ids[start:])[0][-1]
            assert distribution(logits, ids, **options)[token] > 0
            assert logprob == pytest.approx(np.log(distribution(logits)[token]), abs=1e-4)
        ids.append(token)


def test_each_row_obeys_its_own_options_also_past_the_window(tiny):
    rng = np.random.default_rng(9)
    rows = [(rng.integers(12, size=rng.integers(1, 65)).tolist(), random_options(rng)) for _ in range(24)]
    done = tiny.generate([Request(prompt, **options) for prompt, options in rows], max_new_tokens=50, seed=1)
    for (prompt, options), completion in zip(rows, done, strict=True):
        check_against_numpy(tiny, prompt, completion, options, range(50))


def test_1020_prompt_tokens_plus_10_beside_a_1_token_prompt(long_window):
    prompts = [np.random.default_rng(0).integers(319, size=1020).tolist(), [7]]
    for prompt, done in zip(prompts, long_window.generate(prompts, max_new_tokens=10, temperature=0), strict=True):
        assert len(done.ids) == 10
        check_against_numpy(long_window, prompt, done, {"temperature": 0}, range(10))


def test_1100_new_tokens(long_window):
    (done,) = long_window.generate([[7]], max_new_tokens=1100, ignore_eos=True, seed=0)
    assert (len(done.ids), done.finish_reason) == (1100, "length")
    check_against_numpy(long_window, [7], done, {}, {0, 63, 64, 200, 600, 1023, 1024, 1025, 1099})


def test_top_p_with_two_prompts(tiny):
    options = {"top_p": 0.9, "seed": 3, "max_new_tokens": 12}
    together = tiny.generate(["The", "One more"], **options)
    assert ids_of(together) == ids_of(tiny.generate("The", **options) + tiny.generate("One more", **options))


def test_a_new_process_gives_the_same(tiny):
    command = [sys.executable, "-m", "gpt2_tf", "generate", "The", "--model", TINY, "--seed", "7", "--json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert printed["ids"] == tiny.generate("The", seed=7)[0].ids


def test_seeds(tiny):
    fresh = tiny.generate("The", n=3, max_new_tokens=8)
    assert len({done.seed for done in fresh}) == 3
    assert all(done.seed < 2**53 for done in fresh)
    assert [tiny.generate("The", max_new_tokens=8, seed=done.seed)[0].ids for done in fresh] == ids_of(fresh)
    numbered = tiny.generate("The one", n=5, seed=10, batch_size=2, max_new_tokens=8)
    assert [done.seed for done in numbered] == [10, 11, 12, 13, 14]
    assert ids_of(numbered) == [tiny.generate("The one", seed=10 + i, max_new_tokens=8)[0].ids for i in range(5)]


def test_one_seed_gives_different_prompts_independent_noise(tiny):
    done = tiny.generate([[1, 2], [2, 1], [1, 2, 0], [0, 1, 2]], seed=0, temperature=1e6, max_new_tokens=4)
    assert len(set(map(tuple, ids_of(done)))) == 4


def test_threads_share_one_model(tiny):
    rng = np.random.default_rng(0)
    calls = [[random_request(rng, tiny.hparams) for _ in range(3)] for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(tiny.generate, calls))
    assert list(map(ids_of, together)) == [ids_of(tiny.generate(call)) for call in calls]


def test_an_abandoned_stream_or_an_interrupt_leaves_the_model_usable(tiny, monkeypatch):
    request = Request("The", seed=1, ignore_eos=True)
    (expected,) = tiny.generate(request)
    paused, abandoned = tiny.stream(request), tiny.stream("Other", ignore_eos=True)
    first, _ = next(paused), next(abandoned)
    del abandoned

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sample, "add", interrupt)
        tiny.generate(["a", "b"])
    assert tiny.generate(request)[0].ids == expected.ids
    assert first + "".join(paused) == expected.text
