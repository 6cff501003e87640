"""Matrices arranged for fused steps give the same products, and reach the kernels that they were arranged for."""

import re

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from gpt2_tf import linear
from gpt2_tf.pinned import Pinned
from tests.builders import random_model


def compiled_pass(model):
    @tf.function(jit_compile=True)
    def run(x):
        return model.logits(model.hidden_states(x, lambda _, q, k, v: q + k + v, jit=True)[-1], jit=True)

    return run


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_the_pack_once_mark_reaches_xla_for_every_matrix(precision):
    model = random_model(np.random.default_rng(0), precision, n_vocab=512, n_ctx=8, n_embd=256, n_head=4, n_layer=2)
    run = compiled_pass(Pinned(model, packs=True))
    program = run.experimental_get_compiler_ir(tf.ones([8, 256]))(stage="optimized_hlo")
    assert program.partition("ENTRY")[2].count('is_constant="true"') >= 2 * 4 + 1


@pytest.mark.parametrize("packs", [False, True])
def test_a_pinned_model_gives_the_same_logits(packs):
    rng = np.random.default_rng(0)
    model = random_model(rng, "float32", n_vocab=77, n_ctx=8, n_embd=48, n_head=4, n_layer=2)
    x = tf.constant(rng.normal(size=(8, 48)), tf.float32)
    assert_allclose(compiled_pass(Pinned(model, packs))(x), compiled_pass(model)(x), atol=1e-4)


@pytest.mark.parametrize("tokens", [1, 4, 16])
def test_a_loop_of_int8_products_is_exact_and_never_widens_the_matrix(tokens):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-127, 128, (rows, 256), np.int8) for rows in (tokens, 1001))

    @tf.function(jit_compile=True)
    def run(x, w, count):
        total = tf.zeros([tokens, 1001], tf.int32)
        for step in tf.range(count):
            product = linear.product(x * tf.cast(step, tf.int8), linear.Transposed(w))
            total += tf.ensure_shape(product, total.shape)
        return total

    arguments = [tf.constant(value) for value in (x, w, 2)]
    assert_array_equal(run(*arguments), x.astype(int) @ w.astype(int).T)
    program = run.experimental_get_compiler_ir(*arguments)(stage="optimized_hlo")
    assert not re.search(r"s32\[1001,256\]\S* fusion\(", program)
