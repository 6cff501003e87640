"""Each case of t2t.npz as a call of our function or module."""

import functools
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from t2t_attention import common_attention
from t2t_attention.layers import FfnSelfAttention, MultiheadAttention, ParameterAttention, PositionalEmbeddingNd
from t2t_attention.transformer import Transformer
from tests.records import REFERENCE

RECORD = dict(np.load(REFERENCE / "t2t.npz"))
NAMES = sorted(key.removesuffix("/out") for key in RECORD if key.endswith("/out"))

MODULES = {
    "add_positional_embedding_nd.max_length_6": lambda: PositionalEmbeddingNd(6, "pos", input_depth=8, num_dims=2),
    "multihead_attention.self": lambda: MultiheadAttention(16, 24, 12, 8, input_depth=16),
    "multihead_attention.cross": lambda: MultiheadAttention(16, 24, 12, 8, input_depth=10, memory_depth=16),
    "ffn_self_attention_layer": lambda: FfnSelfAttention(12, 10, 4, input_depth=8),
    "ffn_self_attention_layer.share_kv": lambda: FfnSelfAttention(12, 10, 4, share_kv=True, input_depth=8),
    "parameter_attention": lambda: ParameterAttention(8, 12, 10, 6, 4, input_depth=8),
    "transformer": lambda: Transformer(hidden_size=16, filter_size=24),
}
OPTIONS = {
    "add_timing_signal_1d.min_2_max_100": {"min_timescale": 2.0, "max_timescale": 100.0},
    "attention_image_summary.shapes_2_2_2_3": {"image_shapes": (2, 2, 2, 3)},
    "attention_image_summary.shapes_2_3_2_3_2_2": {"image_shapes": (2, 3, 2, 3, 2, 2)},
    "dot_product_attention.no_bias": {"bias": None},
    "split_heads.heads_4": {"num_heads": 4},
    "split_last_dimension.n_3": {"n": 3},
}


def recorded(prefix):
    return {key.removeprefix(prefix): value for key, value in RECORD.items() if key.startswith(prefix)}


@dataclass
class Case:
    subject: object
    options: dict
    inputs: dict
    expected: np.ndarray

    def run(self, inputs):
        return self.subject(**inputs, **self.options)

    def inputs_as(self, dtype):
        return {name: tf.cast(x, dtype) if x.dtype.is_floating else x for name, x in self.inputs.items()}


@functools.cache
def load_case(name):
    if name in MODULES:
        subject = MODULES[name]()
        subject.load_variables(RECORD, prefix=f"{name}/var/")
    else:
        subject = getattr(common_attention, name.partition(".")[0])
    inputs = {key: tf.constant(value) for key, value in recorded(f"{name}/in/").items()}
    return Case(subject, OPTIONS.get(name, {}), inputs, RECORD[f"{name}/out"])


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).normal(size=shape), tf.float32)
