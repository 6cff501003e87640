"""Every recorded case, in each way of running it and in each precision."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from tests.t2t_attention.cases import MODULES, NAMES, load_case, recorded

FLOAT_CASES = [name for name in NAMES if not name.startswith(("embedding_to_padding", "attention_bias"))]


@functools.cache
def with_unknown_sizes(name):
    case = load_case(name)
    specs = {key: tf.TensorSpec([None] * x.shape.rank, x.dtype) for key, x in case.inputs.items()}
    return tf.function(case.run, input_signature=[specs])


def assert_recorded(output, name):
    expected = load_case(name).expected
    assert (output.shape, output.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
class TestEveryCase:
    def test_eagerly(self, name):
        case = load_case(name)
        assert_recorded(case.run(recorded(f"{name}/in/")), name)

    def test_traced_with_unknown_sizes(self, name):
        assert_recorded(with_unknown_sizes(name)(load_case(name).inputs), name)

    def test_under_xla(self, name):
        case = load_case(name)
        assert_recorded(tf.function(case.run, jit_compile=True, autograph=False)(case.inputs), name)

    def test_after_a_saved_model_round_trip(self, name, tmp_path):
        case = load_case(name)
        holder = tf.Module()
        holder.run = with_unknown_sizes(name)
        if name in MODULES:
            holder.module = case.subject
        tf.saved_model.save(holder, tmp_path)
        loaded = tf.saved_model.load(tmp_path)
        assert_recorded(loaded.run(case.inputs), name)


@pytest.mark.parametrize("name", MODULES)
def test_variables_are_exactly_the_originals(name):
    with tf.name_scope("surroundings"):
        module = MODULES[name]()
    shapes = {key: tuple(variable.shape) for key, variable in module.named_variables.items()}
    assert shapes == {key: value.shape for key, value in recorded(f"{name}/var/").items()}


@pytest.mark.parametrize(("dtype", "epsilon"), [(tf.float16, 2**-10), (tf.bfloat16, 2**-7)])
@pytest.mark.parametrize("name", FLOAT_CASES)
def test_half_precision_stays_within_a_few_roundings(name, dtype, epsilon):
    case = load_case(name)
    output = case.run(case.inputs_as(dtype))  # In float16 the recorded biases overflow to -inf.
    assert output.dtype == (tf.float32 if "image" in name else dtype)
    tolerance = 8 * epsilon * np.abs(case.expected).max()
    np.testing.assert_allclose(tf.cast(output, tf.float32), case.expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", FLOAT_CASES)
def test_gradients_match_finite_differences(name):
    case = load_case(name)
    rng = np.random.default_rng(0)
    inputs = case.inputs_as(tf.float64)
    if "bias" in inputs:  # A step of 1e-6 is lost beside -1e9.
        inputs["bias"] = tf.maximum(inputs["bias"], -5)
    weights = rng.normal(size=case.expected.shape)

    @tf.function(autograph=False)
    def loss(inputs):
        return tf.reduce_sum(case.run(inputs) * weights)

    floats = {key: x for key, x in inputs.items() if x.dtype.is_floating}
    variables = case.subject.trainable_variables if name in MODULES else ()
    with tf.GradientTape() as tape:
        tape.watch(floats)
        value = loss(inputs)
    input_gradients, variable_gradients = tape.gradient(value, (floats, variables))

    for key, x in floats.items():
        # Steps in proportion to x keep padding at zero and attention weights positive.
        step = 1e-6 * rng.normal(size=x.shape) * x
        change = loss(inputs | {key: x + step}) - loss(inputs | {key: x - step})
        np.testing.assert_allclose(np.sum(input_gradients[key] * 2 * step), change, rtol=1e-5, err_msg=key)

    for variable, gradient in zip(variables, variable_gradients, strict=True):
        start, gradient = variable.numpy(), tf.convert_to_tensor(gradient).numpy()
        # Uphill in every element, so that no terms cancel; the ends are exact float32 values.
        step = np.float32(3e-7 * rng.uniform(1, 2, start.shape) * np.where(gradient < 0, -1, 1))
        losses = []
        for value in (start + step, start - step, start):
            variable.assign(value)
            losses.append(loss(inputs))
        predicted = np.sum(gradient * (np.float64(start + step) - (start - step)))
        np.testing.assert_allclose(predicted, losses[0] - losses[1], rtol=1e-4, atol=1e-13, err_msg=variable.name)
