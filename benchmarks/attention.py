"""Time XLA-compiled `dot_product_attention` against the same arithmetic written inline.

The two take turns, in alternating order, and the figure is the median of the rounds' ratios. A second copy of the
inline function runs beside them: its ratio shows how much of any difference is the machine's noise.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from t2t_attention.common_attention import attention_bias_lower_triangle, dot_product_attention

# batch, heads, queries, keys, depth
SHAPES = [(32, 12, 1, 256, 64), (8, 8, 128, 128, 64), (1, 12, 1024, 1024, 64)]
SECONDS_A_TURN = 0.02


def inline(q: tf.Tensor, k: tf.Tensor, v: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.matmul(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) + bias), v)


def seconds_a_call(function: Callable[..., tf.Tensor], arguments: list[tf.Tensor], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        output = function(*arguments)
    output.numpy()  # Waits for a GPU.
    return (time.perf_counter() - start) / calls


def compare(shape: tuple[int, ...], rounds: int) -> str:
    batch, heads, queries, keys, depth = shape
    q, k, v = (tf.random.normal([batch, heads, length, depth]) for length in (queries, keys, keys))
    arguments = [q * depth**-0.5, k, v, attention_bias_lower_triangle(keys)[:, :, -queries:]]
    functions = {
        "inline": tf.function(inline, jit_compile=True),
        "ours": tf.function(lambda q, k, v, bias: dot_product_attention(q, k, v, bias), jit_compile=True),
        "copy": tf.function(inline, jit_compile=True),
    }
    expected = functions["inline"](*arguments)
    for function in functions.values():
        np.testing.assert_array_equal(function(*arguments), expected)

    calls = max(1, round(SECONDS_A_TURN / seconds_a_call(functions["inline"], arguments, 3)))
    names = list(functions)
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        names.append(names.pop(0))
        for name in names:
            times[name].append(seconds_a_call(functions[name], arguments, calls))

    milliseconds = [1000 * statistics.median(times[name]) for name in ("inline", "ours")]
    ratios = [np.median(np.divide(times[name], times["inline"])) for name in ("ours", "copy")]
    return f"| {', '.join(map(str, shape))} | " + " | ".join(f"{x:.3f}" for x in milliseconds + ratios) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60, help="turns for each function (default: %(default)s)")
    rounds = parser.parse_args().rounds
    print("| Batch, heads, queries, keys, depth | Inline, ms | Ours, ms | Ours / inline | Inline copy / inline |")
    print("|---|---|---|---|---|")
    for shape in SHAPES:
        print(compare(shape, rounds), flush=True)


if __name__ == "__main__":
    main()
