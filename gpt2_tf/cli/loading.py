"""Loads a model for a command. TensorFlow is imported only then."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpt2_tf.api import GPT2


def load(model: str, models_dir: Path | None, precision: str = "float32") -> "GPT2":
    from gpt2_tf.api import GPT2

    return GPT2.load(model, precision=precision, models_dir=models_dir)
