"""Summaries are read back from TensorBoard's event files."""

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from t2t_attention.common_attention import attention_image_summary, dot_product_attention
from t2t_attention.layers import MultiheadAttention
from t2t_attention.transformer import Transformer
from tests.t2t_attention.cases import NAMES, load_case, normal

Q = normal(2, 3, 4, 8)


def written(folder, call, step=None):
    """{(tag, step): pixels} of what `call` writes."""
    writer = tf.summary.create_file_writer(str(folder))
    with writer.as_default(step):
        call()
    writer.close()
    images = {}
    for event in EventFileLoader(str(next(folder.iterdir()))).Load():
        for value in event.summary.value:
            assert value.metadata.plugin_data.plugin_name == "images"
            _width, _height, png = value.tensor.string_val
            images[value.tag, event.step] = tf.io.decode_png(png).numpy()
    return images


@pytest.mark.parametrize("name", [name for name in NAMES if "image" in name])
def test_the_recorded_image_is_written(name, tmp_path):
    case = load_case(name)
    images = written(tmp_path, lambda: case.run(case.inputs))
    np.testing.assert_allclose(images["attention", 0], 255 * case.expected[0], atol=1)


def test_each_call_uses_the_current_writer_step_and_name(tmp_path):
    def attend(**options):
        return lambda: dot_product_attention(Q, Q, Q, None, **options)

    assert not written(tmp_path / "off", attend())
    attend(summaries=True)()  # No writer yet.
    for step in (3, 4):
        images = written(tmp_path / str(step), attend(summaries=True), step)
        assert list(images) == [("dot_product_attention/attention", step)]
    assert list(written(tmp_path / "named", attend(summaries=True, name="mine"))) == [("mine/attention", 0)]


def test_inside_a_traced_function_with_unknown_sizes(tmp_path):
    step = tf.Variable(0, dtype=tf.int64)

    @tf.function(input_signature=[tf.TensorSpec([None, 3, None, 8])], autograph=False)
    def attend(q):
        step.assign_add(1)
        return dot_product_attention(q, q, q, None, summaries=True)

    images = written(tmp_path, lambda: [attend(Q), attend(Q[:, :, :2])], step)
    assert {step: image.shape for (_, step), image in images.items()} == {1: (4, 4, 3), 2: (2, 2, 3)}


def test_the_image_shows_the_first_example_after_dropout(tmp_path):
    weights = []
    identity = tf.eye(4, batch_shape=[2, 3])
    [image] = written(
        tmp_path, lambda: weights.append(dot_product_attention(Q, Q, identity, None, 0.5, True, (2, 2, 1, 4)))
    ).values()
    assert image.shape == (2, 8, 3) and (image == 0).any()
    np.testing.assert_allclose(image, 255 * np.minimum(attention_image_summary(weights[0], (2, 2, 1, 4))[0], 1), atol=1)


def test_modules_tag_images_with_their_names(tmp_path):
    x = normal(2, 6, 8)
    layer = MultiheadAttention(8, 8, 8, 2, summaries=True, image_shapes=(2, 3, 1, 6), name="mine")
    images = written(tmp_path / "layer", lambda: layer(x))
    assert images["mine/dot_product_attention/attention", 0].shape == (2, 18, 3)

    body = Transformer(8, 8, num_hidden_layers=2, summaries=True)
    images = written(tmp_path / "body", lambda: body(x, x[:, :4]))
    assert len(images) == 6
    assert images["decoder/layer_1/encdec_attention/dot_product_attention/attention", 0].shape == (4, 6, 3)
