"""What the machine can do, and what a job needs of it."""

import concurrent.futures
import dataclasses
import timeit

import numpy as np

from benchmarks.workloads import Workload
from gpt2_tf.hparams import HParams

WEIGHT_BYTES = {"float32": 4, "bfloat16": 2, "int8": 1}
READ_BYTES = 512 << 20  # far more than any cache holds
MATMUL = 1024, 768, 3072


@dataclasses.dataclass(frozen=True)
class Limits:
    bytes_a_second: float
    operations_a_second: dict[str, float]  # by precision


def _read_rate(threads: int) -> float:
    parts = np.array_split(np.ones(READ_BYTES // 4, np.int32), threads)
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return READ_BYTES / min(timeit.repeat(lambda: list(pool.map(np.max, parts)), number=1, repeat=15))


def _matmul_rate(precision: str) -> float:
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla
    from tensorflow.compiler.xla import xla_data_pb2

    left, right, result = {
        "float32": (tf.float32, tf.float32, tf.float32),
        "bfloat16": (tf.bfloat16, tf.bfloat16, tf.float32),
        "int8": (tf.int8, tf.int8, tf.int32),
    }[precision]
    axes = xla_data_pb2.DotDimensionNumbers(lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[0])
    matmul = tf.function(
        lambda x, w: xla.dot_general(x, w, axes, preferred_element_type=result, use_v2=True), jit_compile=True
    )
    x, w = tf.cast(tf.random.uniform(MATMUL[:2], 0, 99), left), tf.cast(tf.random.uniform(MATMUL[1:], 0, 99), right)
    return 2 * float(np.prod(MATMUL)) / min(timeit.repeat(lambda: matmul(x, w), number=1, repeat=15))


def measure(threads: int) -> Limits:
    """The best of 15 tries at reading memory with every core, and at one large XLA matmul in each precision."""
    return Limits(_read_rate(threads), {precision: _matmul_rate(precision) for precision in WEIGHT_BYTES})


def _weights(hparams: HParams) -> tuple[int, int]:
    """The number of matrix weights in the blocks and in the output."""
    return 12 * hparams.n_embd**2 * hparams.n_layer, hparams.n_vocab * hparams.n_embd


def bytes_needed(workload: Workload, hparams: HParams, precision: str) -> int:
    """One read of the weights for each new token of a row, or one in all for scoring. Drafts can do with fewer."""
    return max(1, workload.new_tokens) * sum(_weights(hparams)) * WEIGHT_BYTES[precision]


def operations_needed(workload: Workload, hparams: HParams) -> int:
    """Multiplications and additions in the blocks' matrices, causal attention and the output matrix."""
    blocks, output = _weights(hparams)
    total = 0
    for length in workload.lengths:
        inputs = length + workload.new_tokens - 1
        attention = hparams.n_layer * hparams.n_embd * inputs * (inputs + 1)
        total += 2 * (inputs * blocks + attention + (workload.new_tokens or inputs) * output)
    return total
