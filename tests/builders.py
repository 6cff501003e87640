"""Small models and random requests for tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpt2_tf import GPT2, Request
from gpt2_tf.engine import upgrades
from gpt2_tf.hparams import HParams, variable_shapes
from gpt2_tf.model import Model
from tests.records import TINY


def random_model(rng, precision="float32", **sizes):
    """Every weight matters here, biases and gains included."""
    hparams = HParams(**sizes)
    weights = {name: rng.normal(name.endswith("/g"), 0.3, shape) for name, shape in variable_shapes(hparams).items()}
    return Model(hparams, {name: array.astype(np.float32) for name, array in weights.items()}, precision)


def fused_tiny(rows, packs=False, **settings):
    """The tiny model with the fused steps that a large one gets after many steps of each number of `rows`."""
    gpt2 = GPT2.load(TINY, **settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(upgrades, "SMALLEST_MODEL", 0)
        patch.setattr(upgrades, "packing_pays", lambda precision: packs)
        patch.setattr(upgrades, "STEPS_WITHIN_A_CALL", 1)
        for count in rows:
            gpt2.model.derived(upgrades.Upgrades).count_steps(count, 1)
    return gpt2


def assert_same(ours, expected):
    assert [(done.ids, done.text) for done in ours] == [(done.ids, done.text) for done in expected]
    assert_allclose(*(np.concatenate([done.logprobs for done in side]) for side in (ours, expected)), atol=1e-4)


class Reciter:
    """A model that, when greedy, recites `script` by position, whatever the tokens are."""

    def __init__(self, encoder):
        self._encoder, vocabulary = encoder, len(encoder.token_bytes)
        model = Model(HParams(vocabulary, n_ctx=64, n_embd=vocabulary, n_head=1, n_layer=1))
        for name, variable in model.weights.items():
            variable.assign(np.full(variable.shape, float(name == "model/ln_f/g")))
        model.weights["model/wte"].assign(np.eye(vocabulary))
        self._gpt2 = GPT2(model, encoder)

    def of(self, script):
        """A prompt of n tokens is continued from `script[n - 1]`."""
        ids = self._encoder.encode(script) if isinstance(script, str) else script
        table = 5 * np.eye(len(self._encoder.token_bytes))[ids + [0] * (64 - len(ids))]
        self._gpt2.model.weights["model/wpe"].assign(table)
        return self._gpt2


def random_options(rng):
    choices = {
        "temperature": [0, 0.5, 1, 1.7],
        "top_k": [0, 0, 1, 5, 100, 1000],
        "top_p": [1, 1, 0.3, 0.9],
        "min_p": [0, 0, 0.1],
        "repetition_penalty": [1, 1, 0.8, 1.5],
        "no_repeat_ngram_size": [0, 0, 1, 2, 3],
    }
    return {name: values[rng.integers(len(values))] for name, values in choices.items()}


def random_request(rng, hparams, most_new=24):
    prompt = rng.integers(hparams.n_vocab, size=rng.integers(1, hparams.n_ctx + 1)).tolist()
    new, seed = int(rng.integers(most_new)), int(rng.integers(2**62))
    return Request(prompt, max_new_tokens=new, seed=seed, **random_options(rng))
