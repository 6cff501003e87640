"""Loads a model for a command. TensorFlow is imported only then."""

import functools
import gc
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpt2_tf.api import GPT2


def load(model: str, models_dir: Path | None, precision: str = "float32") -> "GPT2":
    return _imported().load(model, precision=precision, models_dir=models_dir)


@functools.cache
def _imported() -> type["GPT2"]:
    """The import makes a great many objects that last, and searching them for garbage would take half a second."""
    gc.disable()
    from gpt2_tf.api import GPT2

    gc.freeze()
    gc.enable()
    return GPT2
