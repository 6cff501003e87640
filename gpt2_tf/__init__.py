"""GPT-2 on TensorFlow 2 and XLA. TensorFlow is imported only when a name needs it."""

import importlib
from typing import TYPE_CHECKING, Any

from gpt2_tf.errors import GPT2Error
from gpt2_tf.options import Request

if TYPE_CHECKING:
    from gpt2_tf.api import GPT2
    from gpt2_tf.engine.jobs import Completion
    from gpt2_tf.scoring.result import Score, Word

__all__ = ["GPT2", "Completion", "GPT2Error", "Request", "Score", "Word"]

_HOMES = {"GPT2": "api", "Completion": "engine.jobs", "Score": "scoring.result", "Word": "scoring.result"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpt2_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gpt2_tf.{_HOMES[name]}"), name)
