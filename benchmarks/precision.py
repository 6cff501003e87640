"""Measure how far bfloat16 and int8 are from float32, on the path that scoring takes. Prints Markdown."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from benchmarks import flags as shared
from benchmarks.markdown import table
from gpt2_tf import GPT2, packing
from gpt2_tf.model import Model
from gpt2_tf.scoring.passes import CHUNK

REDUCED = ("bfloat16", "int8")


@dataclasses.dataclass
class Tally:
    """One value for each scored token."""

    logprobs: list[float] = dataclasses.field(default_factory=list)
    divergences: list[float] = dataclasses.field(default_factory=list)
    same_top: list[bool] = dataclasses.field(default_factory=list)

    def add(self, logits: tf.Tensor, exact_logits: tf.Tensor, targets: list[int]) -> None:
        logprobs, divergences, same_top = (x.numpy().tolist() for x in _judge(logits, exact_logits, np.array(targets)))
        self.logprobs += logprobs
        self.divergences += divergences
        self.same_top += same_top


@tf.function(jit_compile=True)
def _judge(logits: tf.Tensor, exact_logits: tf.Tensor, targets: NDArray[np.int64]) -> tuple[tf.Tensor, ...]:
    ours, exact = (tf.nn.log_softmax(tf.cast(x, tf.float32)) for x in (logits, exact_logits))
    divergences = tf.reduce_sum(tf.exp(exact) * (exact - ours), axis=1)
    return tf.gather(ours, targets, batch_dims=1), divergences, tf.argmax(ours, 1) == tf.argmax(exact, 1)


def _logits(model: Model, ids: list[int]) -> Iterator[tf.Tensor]:
    """The logits after each of `ids`, a chunk at a time."""
    hidden = packing.final_states(model, *packing.pack([ids]), jit=True)
    for first in range(0, len(ids), CHUNK):
        yield model.logits(hidden[first : first + CHUNK], jit=True)[: len(ids) - first]


def _row(precision: str, tally: Tally, exact: Tally, window: int) -> list[str]:
    errors = np.subtract(tally.logprobs, exact.logprobs)
    worst = int(np.abs(errors).argmax())
    return [
        precision,
        f"{np.mean(tally.divergences):.5f}",
        f"{math.exp(-np.mean(tally.logprobs)):.3f}",
        f"{math.expm1(-errors.mean()):+z.3%}",
        f"{np.mean(tally.same_top):.2%}",
        f"{abs(errors[worst]):.3f}, for token {worst % window + 2} of its text" if errors.any() else "0",
    ]


def main() -> None:
    parser = shared.parser_with_text(__doc__)
    parser.add_argument("--tokens", type=shared.count, default=20_000, help="at least this many; default: %(default)s")
    parser.add_argument("--precisions", nargs="+", choices=REDUCED, default=REDUCED)
    flags = parser.parse_args()
    corpus = shared.corpus(flags)
    models = {name: GPT2.load(flags.model, precision=name).model for name in ("float32", *flags.precisions)}
    window = models["float32"].hparams.n_ctx - 1
    texts = [corpus.take(window + 1) for _ in range(math.ceil(flags.tokens / window))]
    tallies = {name: Tally() for name in models}
    for ids in texts:
        for number, logits in enumerate(zip(*(_logits(model, ids[:-1]) for model in models.values()), strict=True)):
            for tally, own in zip(tallies.values(), logits, strict=True):
                tally.add(own, logits[0], ids[1:][number * CHUNK : (number + 1) * CHUNK])
    print(
        table(
            f"GPT-2 {flags.model} on {len(texts) * window:,} tokens of {flags.text.name}, seed {flags.seed}",
            ["", "mean KL from float32", "perplexity", "change", "same top token", "worst log-probability error"],
            [_row(name, tally, tallies["float32"], window) for name, tally in tallies.items()],
        )
    )


if __name__ == "__main__":
    main()
