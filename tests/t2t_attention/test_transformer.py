import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from t2t_attention.transformer import Transformer
from tests.t2t_attention.cases import load_case, normal

INPUTS, TARGETS = normal(2, 5, 16, seed=1), normal(2, 4, 16, seed=2)


@pytest.fixture
def body():
    return load_case("transformer").subject


def pad(x, count):
    return tf.pad(x, [[0, 0], [0, count], [0, 0]])


def test_padding_changes_nothing(body):
    alone = [body(INPUTS[:1], TARGETS[:1]), body(INPUTS[1:, :2], TARGETS[1:])]
    ragged = tf.concat([pad(INPUTS[:1], 4), pad(INPUTS[1:, :2], 7)], 0)
    np.testing.assert_allclose(body(ragged, pad(TARGETS, 3))[:, :4], tf.concat(alone, 0), atol=1e-5)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.bfloat16])
def test_an_input_of_padding_alone_gives_finite_output(body, dtype):
    output = body(tf.zeros([2, 5, 16], dtype), tf.cast(TARGETS, dtype))
    assert np.isfinite(tf.cast(output, tf.float32)).all()


def test_a_position_sees_only_earlier_targets(body):
    changed = tf.concat([TARGETS[:, :2], -TARGETS[:, 2:]], 1)
    moved = np.abs(body(INPUTS, changed) - body(INPUTS, TARGETS)).max(axis=(0, 2))
    assert (moved > 0).tolist() == [False, False, False, True]


def test_takes_the_originals_four_axes(body):
    np.testing.assert_array_equal(body(INPUTS[:, :, None], TARGETS[:, :, None]), body(INPUTS, TARGETS)[:, :, None])


def test_defaults_are_transformer_base():
    body = Transformer(name="body")
    assert (len(body.encoder), len(body.decoder), body.decoder[0].attentions[1].num_heads) == (6, 6, 8)
    assert body.named_variables["body/decoder/layer_5/conv_hidden_relu/conv1_single/kernel"].shape == [1, 1, 512, 2048]


@pytest.mark.parametrize("rate", ["residual_dropout", "attention_dropout", "relu_dropout"])
def test_each_dropout_applies_only_in_training(rate):
    tf.random.set_seed(0)
    body = Transformer(16, 16, num_hidden_layers=1, **{"residual_dropout": 0.0, rate: 0.5})
    np.testing.assert_array_equal(body(INPUTS, TARGETS), body(INPUTS, TARGETS))
    assert not np.allclose(body(INPUTS, TARGETS, training=True), body(INPUTS, TARGETS))


def test_xla_does_not_clamp_a_bad_target_space():
    body = Transformer(16, 16, num_hidden_layers=1)
    run = tf.function(lambda space: body(INPUTS, TARGETS, space), jit_compile=True, autograph=False)
    assert np.isfinite(run(tf.constant(31))).all() and np.isnan(run(tf.constant(32))).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((INPUTS, TARGETS, 32), "target_space_id is 32"),
        ((INPUTS[0], TARGETS), r"inputs has shape \(5, 16\)"),
        ((INPUTS, TARGETS[..., :1]), "targets.*1 channels, but hidden_size is 16"),
    ],
)
def test_mistakes_are_named(body, arguments, message):
    with pytest.raises(ValueError, match=message):
        body(*arguments)


@pytest.mark.slow
def test_the_example_learns_to_reverse():
    example = Path(__file__).parents[2] / "examples" / "reverse_sequences.py"
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"wholly right: ([\d.]+)%", printed)[1]) > 95
