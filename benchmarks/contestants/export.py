"""This project's SavedModel, through its `generate` and `score` signatures."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks.contestants.base import BaseRunner, Setup
from benchmarks.workloads import Job
from gpt2_tf import GPT2
from gpt2_tf.checkpoint import load_encoder


def _base_folder(setup: Setup) -> Path:
    return setup.folder / f"{setup.precision}-{setup.variant or 'default'}"


def write(setup: Setup) -> None:
    """Exports, unless the folder has this export already."""
    if not any(_base_folder(setup).glob("[0-9]*")):
        GPT2.load(setup.size, precision=setup.precision).export(_base_folder(setup), xla=setup.variant == "xla")


class Runner(BaseRunner):
    """The signatures take text, so their time includes encoding it. A row may end early, and counts as it ends."""

    def __init__(self, setup: Setup) -> None:
        newest = max(_base_folder(setup).glob("[0-9]*"), key=lambda version: int(version.name))
        self._loaded = tf.saved_model.load(str(newest))
        self._encoder = load_encoder(setup.size)

    def generate(self, job: Job) -> list[list[int]]:
        options = {
            "max_new_tokens": tf.constant(job.new_tokens, tf.int32),
            "temperature": tf.constant(0 if job.greedy else 1, tf.float32),
            "top_k": tf.constant(job.top_k, tf.int32),
            "top_p": tf.constant(job.top_p, tf.float32),
            "repetition_penalty": tf.constant(1, tf.float32),
            "seed": tf.constant(job.seed, tf.int64),
            "stop": tf.constant(""),
        }
        inputs = {name: tf.fill([len(job.rows)], value) for name, value in options.items()}
        return self._call("generate", "ids", prompt=self._texts(job.rows), **inputs)

    def score(self, rows: list[list[int]]) -> list[list[float]]:
        return self._call("score", "logprobs", text=self._texts(rows))

    def _texts(self, rows: list[list[int]]) -> tf.Tensor:
        return tf.constant([self._encoder.decode(row) for row in rows])

    def _call(self, signature: str, output: str, **inputs: tf.Tensor) -> list[list[Any]]:
        outputs = {name: value.numpy() for name, value in self._loaded.signatures[signature](**inputs).items()}
        if error := max(outputs["error"]):
            raise RuntimeError(error.decode())
        return [row[:length].tolist() for row, length in zip(outputs[output], outputs["length"], strict=True)]
