"""What the engine asks of XLA: which shapes, and how much prefill."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from gpt2_tf.engine.steps import Steps
from tests.builders import random_request

# As docs/generating.md lists them.
SLOTS = {1, 2, 4, 8, 16, 24, 32, 48, 64}
LENGTHS = {64, 128, 192, 256, 384, 512, 768, 1024}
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
    def cache_shape(handles, *_):
        return tuple(tf.raw_ops.VariableShape(input=handles[0]).numpy()[::2])

    caches = spy(long_window, "decode", cache_shape)
    packs = spy(long_window, "prefill", lambda tokens, positions, reach: (len(tokens), int(reach)))
    rng = np.random.default_rng(0)
    for _ in range(200):
        requests = [random_request(rng, long_window.hparams, most_new=4) for _ in range(rng.integers(1, 6))]
        long_window.generate(requests, batch_size=int(rng.integers(1, 65)))
    assert set(caches) <= set(itertools.product(SLOTS, LENGTHS))
    assert set(packs) <= {(size, reach) for size in PACKS for reach in (128, size)}
    assert len(caches) > 100


def test_samples_of_a_prompt_share_one_prefill_and_keep_to_the_batch_size(tiny, spy):
    prefilled = spy(tiny, "prefill", lambda tokens, positions, reach: np.count_nonzero(positions))
    rows = spy(tiny, "decode", lambda handles, tokens, positions, *_: np.count_nonzero(positions[:, 0]))
    assert len(tiny.generate([list(range(12))], n=30, batch_size=3, max_new_tokens=2, ignore_eos=True)) == 30
    assert prefilled == [10]
    assert max(rows) == 3


def test_prompts_are_read_lazily_and_come_out_in_order(tiny):
    read = itertools.count()
    results = tiny.generate_each(([next(read) % 320] for _ in itertools.count()), batch_size=2, max_new_tokens=2)
    assert [index for index, _ in itertools.islice(results, 20)] == list(range(20))
    assert next(read) < 40
