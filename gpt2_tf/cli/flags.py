"""Flags that several commands share."""

from pathlib import Path

import click

model = click.option(
    "--model",
    "--model_name",
    "model",
    default="124M",
    show_default=True,
    help="A size, a folder, a checkpoint prefix or a Hub id.",
)
models_dir = click.option(
    "--models-dir",
    "--models_dir",
    "models_dir",
    type=click.Path(path_type=Path),
    help="Where downloaded sizes live. [default: $GPT2_TF_MODELS_DIR, ./checkpoints if it exists, the user's cache]",
)
