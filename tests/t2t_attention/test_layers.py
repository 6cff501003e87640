import numpy as np
import pytest
import tensorflow as tf

from t2t_attention.layers import FfnSelfAttention, MultiheadAttention, ParameterAttention, PositionalEmbeddingNd
from tests.t2t_attention.cases import MODULES, RECORD, load_case, normal, recorded

X = normal(2, 5, 8)
CASE = "parameter_attention"


@pytest.mark.parametrize(
    "make",
    [
        lambda: MultiheadAttention(8, 8, 8, 2, 0.5),
        lambda: FfnSelfAttention(8, 8, 4, 0.5),
        lambda: ParameterAttention(8, 8, 8, 16, 2, 0.5),
    ],
)
def test_dropout_applies_unless_training_is_false(make):
    tf.random.set_seed(0)
    layer = make()
    assert not np.allclose(layer(X), layer(X))
    np.testing.assert_array_equal(layer(X, training=False), layer(X, training=False))


def test_parameter_attention_drops_whole_value_rows():
    tf.random.set_seed(0)
    layer = ParameterAttention(8, 8, 8, memory_rows=1, num_heads=1, dropout_rate=0.5)
    kept = layer(X, training=False)
    assert {round(float(np.mean(layer(X) / kept)), 3) for _ in range(20)} == {0, 2}


def test_learned_tables_start_with_the_originals_deviation():
    tf.random.set_seed(0)
    layer = ParameterAttention(32, 32, 16, memory_rows=200, num_heads=2)
    for table in (layer.k, layer.v, *PositionalEmbeddingNd(400, "pos", input_depth=16).tables):
        assert np.std(table) == pytest.approx(0.25, rel=0.05)


def test_loads_a_name_based_checkpoint(tmp_path):
    values = {f"body/{name}": value for name, value in recorded(f"{CASE}/var/").items()}
    path = tmp_path / "model.ckpt"
    tf.raw_ops.SaveV2(
        prefix=str(path), tensor_names=list(values), shape_and_slices=[""] * len(values), tensors=list(values.values())
    )
    layer, case = MODULES[CASE](), load_case(CASE)
    with pytest.raises(ValueError, match="try prefix='body/'"):
        layer.load_variables(path)
    layer.load_variables(path, prefix="body/")
    np.testing.assert_allclose(layer(**case.inputs), case.expected, atol=1e-5)


@pytest.mark.parametrize("name", list(recorded(f"{CASE}/var/")))
def test_a_failed_load_changes_nothing(name):
    layer = MODULES[CASE]()
    before = layer(X)
    values = recorded(f"{CASE}/var/")
    with pytest.raises(ValueError, match=f"{name}' is saved with shape"):
        layer.load_variables(values | {name: np.zeros(3)})
    del values[name]
    with pytest.raises(ValueError, match=f"no variable is saved as '{name}'"):
        layer.load_variables(values)
    np.testing.assert_array_equal(layer(X), before)


def test_a_name_may_be_a_path():
    layer = ParameterAttention(8, 12, 10, 6, 4, name=f"{CASE}/var/{CASE}", input_depth=8)
    layer.load_variables(RECORD)
    np.testing.assert_array_equal(layer.k, RECORD[f"{CASE}/var/{CASE}/k"])


def test_tf_checkpoints_hold_every_variable(tmp_path):
    case, fresh = load_case("transformer"), MODULES["transformer"]()
    tf.train.Checkpoint(fresh).read(tf.train.Checkpoint(case.subject).write(tmp_path / "body")).assert_consumed()
    np.testing.assert_array_equal(fresh(**case.inputs), case.run(case.inputs))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_length_past_the_table_fails_even_when_the_trace_cannot_see_it(jit_compile):
    layer = PositionalEmbeddingNd(1, "pos", input_depth=8)
    spec = tf.TensorSpec([None, None, 8])
    run = tf.function(lambda x: layer(x), input_signature=[spec], jit_compile=jit_compile, autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultiheadAttention(9, 8, 8, 2), "num_heads is 2.*total_key_depth, which is 9"),
        (lambda: ParameterAttention(8, 9, 8, 4, 2), "num_heads is 2.*total_value_depth, which is 9"),
        (lambda: FfnSelfAttention(9, 8, 2), "num_parts is 2.*filter_depth"),
        (lambda: FfnSelfAttention(8, 8, 2, -0.1), "dropout_rate is -0.1"),
        (lambda: MultiheadAttention(8, 8, 4, 2)(X), "8 channels, but input_depth is 4"),
        (lambda: MultiheadAttention(8, 8, 8, 2, memory_depth=4)(X, X), "8 channels, but memory_depth is 4"),
        (lambda: MultiheadAttention(8, 8, 8, 2)(X, X), "memory_depth=None"),
        (lambda: MultiheadAttention(8, 8, 8, 2, memory_depth=8)(X), "memory_depth=8"),
        (lambda: PositionalEmbeddingNd(4, "pos", input_depth=8)(X), "5 positions, but max_length is 4"),
        (lambda: PositionalEmbeddingNd(9, "pos", input_depth=8, num_dims=2)(X), "num_dims=2"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
