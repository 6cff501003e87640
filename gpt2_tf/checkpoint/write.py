"""Converting a model to either format."""

import tempfile
from pathlib import Path

from gpt2_tf.checkpoint import find, staging, vocabulary
from gpt2_tf.checkpoint.files import os_errors
from gpt2_tf.checkpoint.read import load
from gpt2_tf.errors import GPT2Error

FORMATS = ("openai", "transformers")


def convert(source: find.StrPath, destination: find.StrPath, to: str, models_dir: find.StrPath | None = None) -> Path:
    """Writes what `load` takes as a new folder in the format `to`. The folder appears whole or not at all."""
    if to not in FORMATS:
        raise GPT2Error(f"to is {to!r}; use {' or '.join(FORMATS)}")
    folder = Path(destination)
    with os_errors(folder):
        staging.check_free(folder)
        checkpoint = load(source, models_dir)
        parent = folder.resolve().parent
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".converting-", dir=parent) as work:
            finished = Path(work, "model")  # The temporary folder itself is private to this user.
            finished.mkdir()
            if to == "openai":
                from gpt2_tf.checkpoint import openai_format

                openai_format.write(finished, checkpoint.hparams, checkpoint.weights)
                vocabulary.write(finished, checkpoint.encoder, vocabulary.OPENAI_PAIR)
            else:
                from gpt2_tf.checkpoint import transformers_format

                end_of_text = checkpoint.encoder.end_of_text
                transformers_format.write(finished, checkpoint.hparams, checkpoint.weights, end_of_text)
                vocabulary.write(finished, checkpoint.encoder, vocabulary.TRANSFORMERS_PAIR)
            staging.publish(finished, folder)
    return folder
