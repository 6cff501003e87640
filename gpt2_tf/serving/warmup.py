"""The requests that the server replays before it takes traffic, so that no client waits for a graph to be built."""

from pathlib import Path

import tensorflow as tf

from gpt2_tf.serving.signatures import INPUTS

WARMUP_FILE = Path("assets.extra", "tf_serving_warmup_requests")

_ROW = {
    "prompt": "Hello, world",
    "text": "Hello, world",
    "ids": [0, 1],
    "length": 2,
    "max_new_tokens": 2,
    "temperature": 1,
    "top_k": 40,
    "top_p": 0.9,
    "repetition_penalty": 1.1,
    "seed": 0,
    "stop": "",
}


def write(folder: Path) -> None:
    """Writes one request for each signature."""
    path = folder / WARMUP_FILE
    path.parent.mkdir()
    with tf.io.TFRecordWriter(bytes(path)) as writer:
        for signature in INPUTS:
            writer.write(_prediction_log(signature))


def _prediction_log(signature: str) -> bytes:
    """A serialised `PredictionLog`. Five nested fields do not justify a dependency on tensorflow-serving-api."""
    request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
    for name, dtype in INPUTS[signature].items():
        tensor = tf.make_tensor_proto([_ROW[name]], dtype).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field."""
    head, size = [number << 3 | 2], len(content)
    while size >= 128:
        head.append(size % 128 + 128)
        size //= 128
    return bytes([*head, size]) + content
