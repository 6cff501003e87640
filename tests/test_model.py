import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from gpt2_tf import GPT2, GPT2Error
from gpt2_tf.model import Model, default_hparams, past_shape
from tests.builders import random_model
from tests.oracle import Oracle
from tests.records import REFERENCE, TINY

RECORD = np.load(REFERENCE / "gpt2_tiny.npz")
WRAPPERS = {
    "eager": lambda model: model,
    "traced": lambda model: tf.function(model.__call__),
    "xla": lambda model: tf.function(model.__call__, jit_compile=True),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_tiny_gives_the_originals_logits_and_present(tiny, wrap):
    model = wrap(tiny.model)
    first = model(RECORD["tokens"])
    second = model(RECORD["next_tokens"], first["present"])
    for name in ("logits", "present"):
        assert_allclose(first[name], RECORD[name], atol=1e-4)
        assert_allclose(second[name], RECORD[f"next_{name}"], atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_random_sizes_and_paddings_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    heads, head_width, layers, vocabulary = rng.integers([1, 2, 1, 5], [5, 9, 4, 90]).tolist()
    model = random_model(rng, n_vocab=vocabulary, n_ctx=14, n_embd=heads * head_width, n_head=heads, n_layer=layers)
    tokens = rng.integers(vocabulary, size=(5, 14))
    tokens[:, 6] = 0
    real = np.array([np.arange(14) >= 5, np.arange(14) < 9, rng.random(14) < 0.7, np.ones(14), np.zeros(14)], bool)
    padded = np.where(real, tokens, rng.integers(-9, 999, tokens.shape))
    whole = model(padded, attention_mask=real, output_hidden_states=True, output_attentions=True)
    head = model(padded[:, :4], attention_mask=real[:, :4])
    tail = model(padded[:, 4:], head["present"], real.astype(int))
    resumed = np.concatenate([head["logits"], tail["logits"]], axis=1)
    assert all(np.isfinite(output).all() for output in whole.values())
    for row, kept in enumerate(real[:4]):
        logits, states, maps = Oracle(model).run(tokens[row, kept])
        assert_allclose(whole["logits"][row][kept], logits, atol=1e-4)
        assert_allclose(resumed[row, kept], logits, atol=1e-4)
        assert_allclose(whole["hidden_states"].numpy()[row][:, kept], states, atol=1e-4)
        weights = whole["attentions"].numpy()[row][:, :, kept]
        assert_allclose(weights[..., kept], maps, atol=1e-4)
        assert not weights[..., ~kept].any()


def test_a_real_token_with_a_zero_embedding_is_not_a_pad():
    model = random_model(np.random.default_rng(0), n_vocab=9, n_ctx=8, n_embd=8, n_head=2, n_layer=1)
    model.weights["model/wpe"][0].assign(-model.weights["model/wte"][0])
    assert_allclose(model([[0, 3]], attention_mask=[[1, 1]])["logits"][0], Oracle(model).run([0, 3])[0], atol=1e-4)


def test_gradients_match_finite_differences_and_ignore_padding(tiny):
    def gradients(tokens, mask):
        with tf.GradientTape() as tape:
            loss = -tf.nn.log_softmax(tiny.model(tokens, attention_mask=mask)["logits"][0, -1])[7]
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, list(tiny.model.weights.values()))]

    plain, padded = gradients([[5, 0, 9]], None), gradients([[1, 1, 5, 0, 9]], [[0, 0, 1, 1, 1]])
    rng = np.random.default_rng(0)
    for name, gradient, with_pads in zip(tiny.model.weights, plain, padded, strict=True):
        assert_allclose(with_pads, gradient, atol=1e-4)
        oracle, step = Oracle(tiny.model), 1e-6 * rng.normal(size=gradient.shape)
        before = -oracle.logprobs([5, 0, 9])[-1, 7]
        oracle.w[name.removeprefix("model/")] += step
        assert -oracle.logprobs([5, 0, 9])[-1, 7] - before == pytest.approx((gradient.numpy() * step).sum(), 2e-2, 1e-9)


def test_generation_and_scoring_follow_assigned_weights():
    gpt2, rng = GPT2.load(TINY), np.random.default_rng(0)
    for _ in range(2):
        oracle = Oracle(gpt2.model)
        for done in gpt2.generate([[1, 2, 3]] * 2, max_new_tokens=5, ignore_eos=True):
            expected = oracle.logprobs([1, 2, 3, *done.ids])[np.arange(2, 7), done.ids]
            assert_allclose(done.logprobs, expected, atol=1e-4)
            assert_allclose(gpt2.score([done.ids], [[1, 2, 3]])[0].logprobs, expected, atol=1e-4)
        for variable in gpt2.model.trainable_variables:
            variable.assign_add(rng.normal(0, 0.1, variable.shape))
    gpt2.model.weights["model/ln_f/g"].assign([np.nan] * 32)
    for call in (gpt2.generate, gpt2.score):
        with pytest.raises(GPT2Error, match="not finite"):
            call("Hello")


def test_a_new_model_has_the_originals_names_and_shapes():
    hparams = default_hparams().override_from_dict({"n_vocab": 11, "n_ctx": 8, "n_embd": 12, "n_head": 3, "n_layer": 2})
    model = Model(hparams)
    assert "model/h1/attn/c_attn/w:0" in [variable.name for variable in model.trainable_variables]
    assert (
        model([[1, 2]])["present"].shape == past_shape(hparams=hparams, batch_size=1, sequence=2) == [1, 2, 2, 3, 2, 4]
    )
    with pytest.raises(GPT2Error, match="n_vocab is 0"):
        Model(default_hparams())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[320]],), "token id 320"),
        (([[-1]],), "token id -1"),
        (([[2**40]],), "outside the vocabulary"),
        (([[1.5]],), "integer"),
        (([1, 2],), "shape"),
        (([[1], [1, 2]],), "rectangular"),
        (([[1] * 65],), "65 tokens"),
        (([[1]], np.zeros([1, 2, 2, 4, 64, 8])), "65 tokens"),
        (([[1]], np.zeros([2, 2, 2, 4, 1, 8])), "past has shape"),
        (([[1, 2]], None, [[1]]), "attention_mask has shape"),
        (([[1, 2]], None, [[1, 2]]), "0 and 1"),
    ],
)
def test_bad_input_is_refused(tiny, arguments, message):
    with pytest.raises(GPT2Error, match=message):
        tiny.model(*arguments)


def test_a_bad_id_under_xla_gives_nan_in_its_own_row(tiny):
    logits = WRAPPERS["xla"](tiny.model)(tf.constant([[1, 320], [1, 2]]))["logits"]
    assert np.isnan(logits[0, 1]).all()
    assert np.isfinite(logits[1]).all()
