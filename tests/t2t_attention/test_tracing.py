import pickle
import subprocess
import sys

import pytest
import tensorflow as tf

from t2t_attention import common_attention as attention
from t2t_attention.transformer import Transformer

CALLS = {
    "add_timing_signal_1d": lambda n: [tf.ones([n, n, 8])],
    "add_timing_signal_nd": lambda n: [tf.ones([1, n, n, 8]), 1.0, 100.0 * n],
    "attention_bias_ignore_padding": lambda n: [[[False] * n]],
    "attention_bias_lower_triangle": lambda n: [n],
    "attention_image_summary": lambda n: [tf.ones([1, 2, n, n]), (1, n, n, 1)],
    "attention_weights": lambda n: [tf.ones([1, 2, n, 4]), tf.ones([1, 2, n + 1, 4]), tf.ones([n, n + 1])],
    "combine_heads": lambda n: [tf.ones([1, 2, n, 4])],
    "combine_last_two_dimensions": lambda n: [tf.ones([1, n, n])],
    "dot_product_attention": lambda n: [tf.ones([n, 2, n, 4]).numpy()] * 3 + [None],
    "embedding_to_padding": lambda n: [tf.ones([n, n, 4])],
    "split_heads": lambda n: [tf.ones([1, n, 8]), 2],
    "split_last_dimension": lambda n: [tf.ones([n, 8]), 2],
}


@pytest.mark.parametrize("name", CALLS)
def test_many_lengths_share_one_trace(name):
    function = getattr(attention, name)
    assert isinstance(function, tf.types.experimental.PolymorphicFunction)
    before = function.experimental_get_tracing_count()
    for length in range(1, 30):
        function(*CALLS[name](length))
    assert function.experimental_get_tracing_count() <= before + 1


def test_the_transformer_stops_tracing_after_its_first_length():
    body = Transformer(8, 8, num_hidden_layers=1)
    counts = set()
    for length in range(1, 12):
        body(tf.ones([1, length, 8]), tf.ones([1, length + 1, 8]))
        counts.add(sum(getattr(attention, name).experimental_get_tracing_count() for name in CALLS))
    assert len(counts) == 1


def test_no_retracing_warning_when_traces_are_needed(caplog):
    for heads in (1, 2, 3, 4, 5, 6, 10, 12):
        assert attention.split_heads(tf.ones([1, 2, 60]), heads).shape == [1, heads, 2, 60 // heads]
    assert "retracing" not in caplog.text


@pytest.mark.parametrize(("batch", "length"), [(2, 5), (None, 5), (2, None), (1, 1)])
def test_static_shapes_carry_through_an_outer_trace(batch, length):
    def attend(x):
        q = attention.split_heads(attention.add_timing_signal_1d(x), 2)
        padding = attention.attention_bias_ignore_padding(attention.embedding_to_padding(x))
        causal = attention.attention_bias_lower_triangle(tf.shape(x)[1])
        return q, padding, causal, attention.combine_heads(attention.dot_product_attention(q, q, q, padding + causal))

    attend(tf.ones([3, 3, 8]))  # Leaves traces with unknown sizes, which must not be used below.
    outputs = tf.function(attend, autograph=False).get_concrete_function(tf.TensorSpec([batch, length, 8])).outputs
    assert [x.shape.as_list() for x in outputs] == [
        [batch, 2, length, 4],
        [batch, 1, 1, length],
        [1, 1, length, length],
        [batch, length, 8],
    ]


def test_plain_attention_is_two_products_a_sum_and_a_softmax():
    spec = tf.TensorSpec([None] * 4)
    graph = tf.function(attention.dot_product_attention).get_concrete_function(spec, spec, spec, spec).graph
    ops = [op.type for op in graph.get_operations() if op.type not in ("Placeholder", "Identity")]
    assert ops == ["BatchMatMulV2", "AddV2", "Softmax", "BatchMatMulV2"]


def test_a_traced_function_pickles_by_name():
    attention.attention_bias_lower_triangle(2)
    assert (
        pickle.loads(pickle.dumps(attention.attention_bias_lower_triangle)) is attention.attention_bias_lower_triangle
    )


def test_import_adds_nothing_to_tensorflow():
    script = (
        "import sys, tensorflow; before = set(sys.modules); import t2t_attention.transformer;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    added = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert added.split() == ["t2t_attention"]
