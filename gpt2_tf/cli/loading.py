"""Loads TensorFlow and a model without TensorFlow's start-up chatter."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpt2_tf.api import GPT2

STDERR = 2


def import_tensorflow() -> None:
    """Its native libraries log as they load, before any log level applies, so standard error is shut meanwhile."""
    saved = os.dup(STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
        importlib.import_module("tensorflow")
    finally:
        os.dup2(saved, STDERR)
        os.close(saved)


def load(model: str, models_dir: Path | None, precision: str = "float32") -> "GPT2":
    import_tensorflow()
    from gpt2_tf.api import GPT2

    return GPT2.load(model, precision=precision, models_dir=models_dir)
