import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from gpt2_tf import GPT2Error, noise, sample, sampling
from gpt2_tf.options import Options
from tests.oracle import distribution
from tests.records import REFERENCE

RECORD = np.load(REFERENCE / "sample.npz")
DRAWS = 6000


def draw(logits, history=(), jit=True, rows=DRAWS, **options):
    full = Options().updated(options)
    columns = sampling.Sampling._make(tf.fill([rows], getattr(full, name)) for name in sampling.Sampling._fields)
    prompts, lengths = tf.tile([[0, *history]], [rows, 1])[:, 1:], tf.fill([rows], len(history))
    keys = noise.row_keys(tf.range(rows, dtype=tf.int64) // 10, prompts, lengths)
    logits = tf.tile(tf.constant([logits], tf.float32), [rows, 1])
    return sampling.sample(logits, columns, keys, tf.range(rows) % 10, prompts, lengths, jit)[0].numpy()


@pytest.mark.parametrize("name", [name for name in RECORD if name != "logits"])
def test_filters_equal_the_originals(name):
    rule, value = name.rsplit("_", 1)
    filtered = getattr(sample, f"{rule}_logits")(RECORD["logits"], int(value) if rule == "top_k" else float(value))
    assert_array_equal(filtered, RECORD[name])


@pytest.mark.parametrize("seed", range(5))
def test_filters_keep_ties_as_the_rules_say(seed):
    rng = np.random.default_rng(seed)
    logits = (rng.integers(-6, 6, (20, 30)) / 2).astype(np.float32)
    k, p = int(rng.integers(1, 40)), float(rng.uniform(0.01, 0.99))
    assert_array_equal(sample.top_k_logits(logits, k) > -1e9, [distribution(row, top_k=k) > 0 for row in logits])
    assert_array_equal(sample.top_p_logits(logits, p) > -1e9, [distribution(row, top_p=p) > 0 for row in logits])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.6, "top_k": 40},
        {"temperature": 2, "top_k": 90},
        {"temperature": 1.3, "top_k": 50, "top_p": 0.8},
        {"top_p": 0.6},
        {"temperature": 1.5, "min_p": 0.1},
        {"repetition_penalty": 2.5, "no_repeat_ngram_size": 2, "top_k": 20},
    ],
    ids=str,
)
def test_samples_follow_the_filtered_distribution(options):
    logits = np.random.default_rng(0).normal(0, 2, 700).astype(np.float32)
    best = np.argsort(-logits).tolist()
    history = [best[0], best[1], best[2], best[-1], best[0]]
    expected = DRAWS * distribution(logits, history, **options)
    counts = np.bincount(draw(logits, history, **options), minlength=700)
    assert not counts[expected == 0].any()
    common = expected >= 5
    pooled = [np.append(x[common], x[~common].sum()) for x in (counts, expected)]
    chi_square = ((pooled[0] - pooled[1]) ** 2 / np.maximum(pooled[1], 1e-9)).sum()
    assert chi_square < common.sum() + 4.5 * np.sqrt(2 * common.sum())


def test_xla_draws_the_same_tokens_as_plain_ops():
    logits = np.random.default_rng(1).normal(0, 2, 700)
    assert_array_equal(*(draw(logits, jit=jit, rows=200, top_k=100, top_p=0.9) for jit in (True, False)))


@pytest.mark.parametrize(
    "options", [{"temperature": 0}, {"temperature": 1e-45}, {"top_p": 1e-50}, {"min_p": 1}], ids=str
)
def test_extreme_options_give_the_likeliest_token(options):
    assert set(draw([-90, -80, -79.9, -100], rows=200, **options)) == {2}


def test_a_ban_on_every_token_is_lifted():
    assert set(draw([0, 1, 0], [0, 1, 2], rows=200, no_repeat_ngram_size=1, temperature=0)) == {1}


def test_sample_sequence_gives_the_originals_greedy_run(tiny):
    greedy = np.load(REFERENCE / "gpt2_tiny.npz")["greedy"]
    assert_array_equal(sample.sample_sequence(model=tiny.model, length=20, context=greedy[:, :11], top_k=1), greedy)


def test_sample_sequence_from_a_start_token_is_generate_without_stopping(tiny):
    rows = sample.sample_sequence(model=tiny.model, length=70, start_token=319, batch_size=3, seed=5).numpy()
    assert rows.tolist() == [[319, *c.ids] for c in tiny.generate("", n=3, seed=5, max_new_tokens=70, ignore_eos=True)]


@pytest.mark.parametrize(
    "arguments", [{}, {"start_token": 1, "context": [[1]]}, {"context": [[1], [1, 2]]}, {"start_token": 320}], ids=str
)
def test_sample_sequence_refuses_bad_input(tiny, arguments):
    with pytest.raises(GPT2Error):
        sample.sample_sequence(model=tiny.model, length=1, **arguments)
