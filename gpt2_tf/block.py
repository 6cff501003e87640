"""GPT-2's arithmetic on flat tokens, [tokens, width]. Weights are arguments, named as in a checkpoint."""

import math

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from gpt2_tf.linear import Weights, multiply, product
from gpt2_tf.precision import OUTPUT


def norm(weights: Weights, name: str, x: tf.Tensor) -> tf.Tensor:
    centred = x - tf.reduce_mean(x, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    return centred * tf.math.rsqrt(variance + 1e-5) * weights[f"{name}/g"] + weights[f"{name}/b"]


def dense(weights: Weights, name: str, x: tf.Tensor) -> tf.Tensor:
    return multiply(weights, name, x) + weights[f"{name}/b"]


def gelu(x: tf.Tensor) -> tf.Tensor:
    return 0.5 * x * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def before_attention(weights: Weights, x: tf.Tensor, query_scale: float) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """A block's queries, keys and values."""
    q, k, v = tf.split(dense(weights, "attn/c_attn", norm(weights, "ln_1", x)), 3, axis=-1)
    return q * query_scale, k, v


def after_attention(weights: Weights, x: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
    """A block's output, from its input and what attention made of it."""
    x += dense(weights, "attn/c_proj", context)
    return x + dense(weights, "mlp/c_proj", gelu(dense(weights, "mlp/c_fc", norm(weights, "ln_2", x))))


def output_logits(weights: Weights, hidden: tf.Tensor) -> tf.Tensor:
    if "wte" in weights:
        return product(hidden, weights["wte"], transposed=True)
    common = tf.reduce_sum(hidden * weights[f"{OUTPUT}/mean"], axis=1, keepdims=True)
    (common,) = xla.optimization_barrier(common)  # or XLA:CPU would sum it again for each part of the vocabulary
    return multiply(weights, OUTPUT, hidden / weights[f"{OUTPUT}/divisor"]) + common


def output_part(weights: Weights, first: tf.Tensor, count: tf.Tensor) -> Weights:
    """The weights with which `output_logits` gives the logits of `count` ids alone."""
    part = dict(weights)
    for name, axis in {"wte": 0, f"{OUTPUT}/w": 2, f"{OUTPUT}/scale": 0}.items():
        if name in weights:
            begin, size = [0] * len(weights[name].shape), list(weights[name].shape)
            begin[axis], size[axis] = first, count
            part[name] = tf.slice(weights[name], begin, size)
    return part
