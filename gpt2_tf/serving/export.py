"""Writes a model as the next version in a TF Serving base folder."""

import math
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from gpt2_tf.checkpoint.files import fault
from gpt2_tf.encoder import Encoder
from gpt2_tf.errors import GPT2Error
from gpt2_tf.hparams import HParams, variable_shapes
from gpt2_tf.model import Model, check_finite
from gpt2_tf.options import Options, checked_switch
from gpt2_tf.serving import versions, warmup
from gpt2_tf.serving.signatures import Servable

XLA_FLAG = "--xla_cpu_compilation_enabled=true"

_LONGEST_DEFAULT = 128
_WEIGHT_READS = 32e9  # for a default completion: some 10 s on two cores, a third of the server's timeout
_NOT_FIXED = {
    "seed": "serving_default draws a fresh one for each row; send seeds to the generate signature",
    "n": "a row gives one completion; send the prompt several times",
    "num_beams": "an export has no beam search; drop it",
}


def export(
    model: Model, encoder: Encoder, base_dir: str | os.PathLike[str], xla: bool, options: Mapping[str, Any]
) -> Path:
    """Returns the new version's folder, and says on standard error how to serve it. `options` fix serving_default."""
    defaults = _checked_defaults(options, model.hparams)
    if not checked_switch("xla", xla) and model.precision != "float32":
        raise GPT2Error(f"precision is {model.precision!r}, which only XLA can run; set xla too, or use float32")
    for variable in model.variables:
        check_finite(variable.numpy())

    def write(folder: Path) -> None:
        servable = Servable(model, encoder, xla, defaults)
        save_options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(servable, folder, servable.signature_functions(), save_options)
            warmup.write(folder)
        except tf.errors.OpError as error:
            raise fault(base_dir, f"cannot be written ({error.message}); free some space or choose another") from error

    version = versions.publish(Path(base_dir), write)
    print(_instructions(version, xla), file=sys.stderr)
    return version


def default_length(hparams: HParams) -> int:
    """The `max_new_tokens` of serving_default unless one is given: a power of two, smaller for larger models."""
    affordable = _WEIGHT_READS / sum(map(math.prod, variable_shapes(hparams).values()))
    return min(_LONGEST_DEFAULT, Options().new_tokens(hparams.n_ctx), 1 << max(int(math.log2(affordable)), 0))


def _checked_defaults(options: Mapping[str, Any], hparams: HParams) -> Options:
    defaults = Options().updated(options)
    for name, reason in _NOT_FIXED.items():
        if (value := getattr(defaults, name)) != getattr(Options, name):
            raise GPT2Error(f"{name} is {value}, but {reason}")
    if defaults.max_new_tokens is None:
        return defaults.updated({"max_new_tokens": default_length(hparams)})
    return defaults


def _instructions(version: Path, xla: bool) -> str:
    base = f"--model_base_path={version.parent.resolve()}"  # The server refuses a relative path.
    server = ["tensorflow_model_server", "--rest_api_port=8501", "--model_name=gpt2", base, *[XLA_FLAG] * xla]
    needs = f" It is compiled, so the server needs {XLA_FLAG}." * xla
    return (
        f"Exported version {version.name}.{needs} Serve it:\n  {shlex.join(server)}\nThen try it:\n"
        """  curl -d '{"instances": ["Hello, my name is"]}' http://localhost:8501/v1/models/gpt2:predict"""
    )
