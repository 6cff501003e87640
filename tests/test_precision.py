import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from gpt2_tf import GPT2
from gpt2_tf.model import Model
from tests.builders import random_model
from tests.records import TINY, read_records

KL_LIMITS = {"bfloat16": 0.002, "int8": 0.01}


def mean_kl(exact, reduced, ids):
    p, q = (tf.nn.log_softmax(model([ids])["logits"][0]).numpy() for model in (exact, reduced))
    return (np.exp(p) * (p - q)).sum(axis=1).mean()


@pytest.mark.download
@pytest.mark.parametrize("precision", KL_LIMITS)
def test_124m_stays_near_float32(gpt2_124m, precision):
    prose = [token for record in read_records("gpt2_124M") if record["text"] for token in record["ids"]]
    assert 0 < mean_kl(gpt2_124m.model, GPT2.load("124M", precision=precision).model, prose) < KL_LIMITS[precision]


@pytest.mark.parametrize("precision", KL_LIMITS)
def test_generation_and_scoring_agree_with_float32s_figures(tiny, precision):
    gpt2 = GPT2.load(TINY, precision=precision)
    for done in gpt2.generate([[1, 2, 3]], n=3, batch_size=2, seed=0, max_new_tokens=20):
        (exact,), (scored,) = (model.score([done.ids], [[1, 2, 3]]) for model in (tiny, gpt2))
        assert np.abs(np.subtract(done.logprobs, exact.logprobs)).mean() < 0.1
        assert np.abs(np.subtract(scored.logprobs, exact.logprobs)).mean() < 0.1


def test_int8_takes_any_width_and_rows_do_not_affect_each_other():
    exact = random_model(np.random.default_rng(0), n_vocab=50, n_ctx=8, n_embd=20, n_head=2, n_layer=1)
    reduced = Model(exact.hparams, {name: value.numpy() for name, value in exact.weights.items()}, "int8")
    assert mean_kl(exact, reduced, [1, 2, 3, 4]) < 0.01
    assert_allclose(reduced([[1]])["logits"][0], reduced([[1], [9]])["logits"][0], atol=1e-4)
