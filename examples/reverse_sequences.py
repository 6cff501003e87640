"""Train a small Transformer to reverse padded sequences, then decode sequences that it has never seen."""

import argparse
import math
import time

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from t2t_attention.transformer import Transformer

PAD, END, FIRST_SYMBOL, VOCABULARY = 0, 1, 2, 22
SHORTEST, LONGEST = 3, 12
HIDDEN = 64
BATCH = 64
HELD_OUT = 1000

Ids = NDArray[np.int32]


class Reverser(tf.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = tf.Variable(tf.random.normal([VOCABULARY, HIDDEN], stddev=HIDDEN**-0.5))
        self.body = Transformer(HIDDEN, filter_size=128, num_hidden_layers=2, num_heads=4, residual_dropout=0.0)

    def embed(self, ids: tf.Tensor) -> tf.Tensor:
        # The body knows padding by its all-zero vectors.
        return tf.gather(self.embedding, ids) * math.sqrt(HIDDEN) * tf.cast(ids != PAD, tf.float32)[..., None]

    def logits(self, hidden: tf.Tensor) -> tf.Tensor:
        return tf.einsum("blh,vh->blv", hidden, self.embedding)

    def loss(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        logits = self.logits(self.body(self.embed(inputs), self.embed(targets), training=True))
        real = tf.cast(targets != PAD, tf.float32)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
        return tf.reduce_sum(losses * real) / tf.reduce_sum(real)

    def reverse(self, inputs: tf.Tensor) -> tf.Tensor:
        """Greedy decoding, padded after END."""
        encoded = self.body.encode(self.embed(inputs))
        outputs = tf.zeros_like(inputs[:, :0])
        for _ in range(LONGEST + 1):
            # The decoder shifts its targets right, so it never sees the place held for the next id.
            hidden = self.body.decode(self.embed(tf.pad(outputs, [[0, 0], [0, 1]])), *encoded)
            best = tf.argmax(self.logits(hidden[:, -1:]), -1, tf.int32)
            ended = tf.reduce_any(outputs == END, axis=1, keepdims=True)
            outputs = tf.concat([outputs, tf.where(ended, PAD, best)], 1)
        return outputs


def draw(rng: np.random.Generator, count: int, avoid: set[bytes]) -> tuple[Ids, Ids]:
    """Padded inputs whose bytes are not in `avoid`, and their reversals; END closes both."""
    inputs, targets = np.full([2, count, LONGEST + 1], PAD, np.int32)
    row = 0
    while row < count:
        symbols = rng.integers(FIRST_SYMBOL, VOCABULARY, rng.integers(SHORTEST, LONGEST + 1))
        tail = [END] + [PAD] * (LONGEST - len(symbols))
        inputs[row], targets[row] = [*symbols, *tail], [*symbols[::-1], *tail]
        row += inputs[row].tobytes() not in avoid
    return inputs, targets


def train(steps: int, seed: int) -> float:
    """The share of held-out sequences that come out wholly right."""
    tf.random.set_seed(seed)
    rng = np.random.default_rng(seed)
    test_inputs, test_targets = draw(rng, HELD_OUT, avoid=set())
    held_out = {row.tobytes() for row in test_inputs}

    model = Reverser()
    warmup = steps // 10
    rate = tf.keras.optimizers.schedules.CosineDecay(0.0, steps - warmup, warmup_target=3e-3, warmup_steps=warmup)
    optimizer = tf.keras.optimizers.Adam(rate, beta_2=0.98)
    optimizer.build(model.trainable_variables)

    @tf.function(jit_compile=True)
    def learn(inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = model.loss(inputs, targets)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    start = time.perf_counter()
    for step in range(1, steps + 1):
        loss = learn(*draw(rng, BATCH, avoid=held_out))
        if step % 250 == 0:
            print(f"step {step:5}  loss {loss:.4f}  {time.perf_counter() - start:.0f} s", flush=True)

    outputs = model.reverse(tf.constant(test_inputs)).numpy()
    print(f"for example {test_inputs[0]}\n    becomes {outputs[0]}")
    return float(np.all(outputs == test_targets, axis=1).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500, help="training steps (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the data (default: %(default)s)")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error(f"--steps is {options.steps}; it must be at least 1")
    print(f"held-out sequences wholly right: {train(options.steps, options.seed):.1%}")


if __name__ == "__main__":
    main()
