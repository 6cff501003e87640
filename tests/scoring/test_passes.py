import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpt2_tf import GPT2, packing
from gpt2_tf.scoring import passes
from gpt2_tf.stages import graph, ints
from tests.builders import random_model
from tests.records import TINY


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_parts_of_the_vocabulary_give_what_the_whole_gives(precision):
    rng = np.random.default_rng(0)
    model = random_model(rng, precision, n_vocab=30_011, n_ctx=128, n_embd=32, n_head=2, n_layer=1)
    pack = packing.pack([rng.integers(30_011, size=128).tolist()])
    logits = graph(lambda *pack: model.logits(packing.final_states(model, *pack, True), True), ints(1), ints(1))(*pack)
    logits = logits.numpy().astype(float)
    # Four parts of 7,503 ids, of which the last two share one.
    edges = [0, 7502, 7503, 15005, 15006, 22507, 22508, 22509, 30010]
    targets = np.array([*edges, *logits.argmax(axis=1)[len(edges) :]], np.int32)

    score = graph(lambda *inputs: passes.score_pack(model, *inputs, True), *[ints(1)] * 4)
    logprobs, is_greedy = score(*pack, np.arange(128, dtype=np.int32), targets)
    assert_allclose(logprobs, logits[range(128), targets] - np.logaddexp.reduce(logits, axis=1), atol=1e-4)
    assert_array_equal(is_greedy, targets == logits.argmax(axis=1))


def test_scoring_outlives_an_earlier_model():
    results = []
    for _ in range(2):
        results += GPT2.load(TINY, precision="int8").score("The cat sat.")
        gc.collect()
    assert results[0] == results[1]
