"""The functions and the modules train inside Keras 3's `fit`."""

import keras
import numpy as np
import pytest

from t2t_attention import common_attention as attention
from t2t_attention.transformer import Transformer


class SelfAttention(keras.layers.Layer):
    def __init__(self, dtype):
        super().__init__(dtype=dtype)
        self.project = keras.layers.Dense(8, dtype=dtype)

    def call(self, x, training=False):
        bias = attention.attention_bias_ignore_padding(attention.embedding_to_padding(x))
        q = attention.split_heads(self.project(attention.add_timing_signal_1d(x)), 2)
        return attention.combine_heads(attention.dot_product_attention(q, q, q, bias, 0.1 if training else 0.0))


class Body(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.body = Transformer(8, 16, num_hidden_layers=1, num_heads=2)
        self.shared = [keras.Variable(variable) for variable in self.body.trainable_variables]

    def call(self, x, training=False):
        return self.body(x, x, training=training)


def fit(layer, jit_compile):
    """The loss after training, over the loss before."""
    x = np.random.default_rng(0).normal(size=[64, 6, 8]).astype(np.float32)
    x[::2, 4:] = 0
    x[0] = 0
    y = np.ones_like(x) * np.linspace(-1, 1, 8)
    inputs = keras.Input([None, 8])
    model = keras.Model(inputs, layer(inputs))
    model.compile(keras.optimizers.Adam(0.03), "mse", jit_compile=jit_compile)
    losses = model.fit(x, y, batch_size=16, epochs=10, verbose=0).history["loss"]
    return losses[-1] / losses[0]


@pytest.mark.parametrize(("dtype", "jit_compile"), [("float32", False), ("mixed_float16", True)])
def test_functions_in_fit(dtype, jit_compile):
    keras.utils.set_random_seed(0)
    assert fit(SelfAttention(dtype), jit_compile) < 0.2


def test_a_modules_own_variables_train_in_fit():
    keras.utils.set_random_seed(0)
    layer = Body()
    before = [variable.numpy() for variable in layer.body.variables]
    assert fit(layer, jit_compile=False) < 0.2
    assert all((variable.numpy() != old).any() for variable, old in zip(layer.body.variables, before, strict=True))


def test_a_function_as_a_lambda_layer():
    x = np.ones([2, 3, 8], np.float32)
    model = keras.Sequential([keras.Input([None, 8]), keras.layers.Lambda(attention.add_timing_signal_1d)])
    np.testing.assert_allclose(model.predict(x, verbose=0), attention.add_timing_signal_1d(x), atol=1e-6)
