import numpy as np
import pytest
import tensorflow as tf

from t2t_attention import common_attention as attention
from tests.t2t_attention.cases import normal

Q, K, V = (normal(2, 3, 4, 8, seed=seed) for seed in range(3))
X = normal(2, 5, 12)


def test_float32_is_the_plain_formula_bit_for_bit():
    bias = attention.attention_bias_lower_triangle(4)
    expected = tf.matmul(tf.nn.softmax(tf.matmul(Q, K, transpose_b=True) + bias), V)
    np.testing.assert_array_equal(attention.dot_product_attention(Q, K, V, bias), expected)
    assert set(np.unique(bias)) == {0, -1e9}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("made_by", ["dtype", "cast", "float32"])
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_summed_biases_and_a_fully_padded_row_in_half_precision(dtype, made_by, compiled):
    def bias(dtype):
        padding = attention.attention_bias_ignore_padding([[False, False, True, True], [True] * 4], dtype)
        return padding + attention.attention_bias_lower_triangle(4, dtype)

    def attend(q, k, v, bias):
        with tf.GradientTape() as tape:
            tape.watch(q)
            output = attention.dot_product_attention(q, k, v, bias)
        return output, tape.gradient(output, q), attention.attention_weights(q, k, bias)

    half_bias = {"dtype": bias(dtype), "cast": tf.cast(bias(tf.float32), dtype), "float32": bias(tf.float32)}[made_by]
    run = tf.function(attend, jit_compile=True, autograph=False) if compiled else attend
    results = run(*(tf.cast(x, dtype) for x in (Q, K, V)), half_bias)
    output, gradient, weights = (tf.cast(x, tf.float32).numpy() for x in results)

    assert np.isfinite(output).all() and np.isfinite(gradient).all()
    assert not weights[0, ..., 2:].any()
    # A cast to float16 makes one mask and two the same -inf, so the fully padded row then averages all of v.
    rows = slice(1) if (made_by, dtype) == ("cast", tf.float16) else slice(None)
    np.testing.assert_allclose(
        output[rows], attention.dot_product_attention(Q, K, V, bias(tf.float32))[rows], atol=0.05
    )


def test_scores_past_the_range_of_float16():
    large = tf.cast(300 * Q, tf.float16)
    assert np.isfinite(attention.dot_product_attention(large, large, large, None)).all()


@pytest.mark.parametrize("rate", [0.25, tf.constant(0.25)])
@pytest.mark.parametrize("compiled", [False, True])
def test_dropout_zeroes_weights_and_rescales_the_rest(rate, compiled):
    def weights():
        flat = tf.zeros([1, 1, 100, 4])
        return attention.dot_product_attention(flat, flat, tf.eye(100)[None, None], None, rate)

    run = tf.function(weights, jit_compile=True, autograph=False) if compiled else weights
    tf.random.set_seed(0)
    first = run().numpy()
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.03)
    np.testing.assert_allclose(first[first != 0], 0.01 / 0.75, rtol=1e-5)
    assert (run().numpy() != first).any()


def test_dropout_follows_the_global_seed():
    def draw(seed):
        tf.random.set_seed(seed)
        return attention.dot_product_attention(Q, K, V, None, 0.5).numpy()

    assert (draw(1) == draw(1)).all() and (draw(1) != draw(2)).any()


def test_name_scopes_the_ops():
    graph = attention.dot_product_attention.get_concrete_function(Q, K, V, None, name="mine").graph
    assert [op.name for op in graph.get_operations() if op.type == "Softmax"] == ["mine/attention_weights"]


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_timing_signal_with_at_most_one_frequency(channels):
    angles = 2.0 * np.arange(5)
    columns = [np.sin(angles), np.cos(angles), 0 * angles][:channels] if channels > 1 else [0 * angles]
    signal = attention.add_timing_signal_1d(tf.zeros([1, 5, channels]), min_timescale=2.0)
    np.testing.assert_allclose(signal[0], np.transpose(columns), atol=1e-6)


def test_timing_signal_in_bfloat16_tells_late_positions_apart():
    signal = attention.add_timing_signal_1d(tf.zeros([1, 3000, 8], tf.bfloat16))
    expected = attention.add_timing_signal_1d(tf.zeros([1, 3000, 8]))
    np.testing.assert_allclose(tf.cast(signal, tf.float32), expected, atol=2**-8)


def test_a_vector_that_sums_to_zero_is_not_padding():
    assert attention.embedding_to_padding([[1.0, -1.0], [0.0, -0.0]]).numpy().tolist() == [False, True]


def test_heads_of_an_empty_sequence():
    assert attention.combine_heads(attention.split_heads(tf.zeros([2, 0, 8]), 4)).shape == [2, 0, 8]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: attention.split_heads(X, 5), "num_heads is 5.*12"),
        (lambda: attention.split_last_dimension(X, 0), "n is 0"),
        (lambda: attention.split_heads(Q, 2), r"must be \[batch, length, channels\]"),
        (lambda: attention.attention_bias_ignore_padding(X), r"must be \[batch, keys\]"),
        (lambda: attention.add_timing_signal_nd(X[0]), "position axes"),
        (lambda: attention.add_timing_signal_1d(X, 0.0), "timescales are 0.0"),
        (lambda: attention.add_timing_signal_1d([[[1, 2]]]), "x has dtype int32"),
        (lambda: attention.dot_product_attention(Q, K, V, tf.ones([4, 4], tf.bool)), "bias has dtype bool"),
        (lambda: attention.dot_product_attention(Q, K, V, None, 1.0), "dropout_rate is 1.0"),
        (lambda: attention.dot_product_attention(Q, K, V, None, float("nan")), "dropout_rate is nan"),
        (lambda: attention.attention_image_summary(Q, (2, 2, 8)), "4 or 6 sizes"),
        (lambda: attention.attention_image_summary(Q, (2, 4, 2, 2)), "8 queries; there are 4"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
