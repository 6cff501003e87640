"""`gpt2-tf export`"""

from pathlib import Path
from typing import Any

import click

from gpt2_tf.cli import flags, loading
from gpt2_tf.options import OPTION_NAMES, Options


@click.command()
@click.argument("base_dir", type=click.Path(path_type=Path))
@click.option("--xla", is_flag=True, help="Compile with XLA. The server then needs --xla_cpu_compilation_enabled=true.")
@click.option(
    "--max-new-tokens",
    "--length",
    "length",
    type=int,
    help="The most tokens to add. [default: 128, or fewer for a large model]",
)
@flags.generation_options(*(name for name in OPTION_NAMES if name not in ("max_new_tokens", "seed", "n", "num_beams")))
@flags.model
@flags.models_dir
@flags.precision
def export(
    base_dir: Path,
    xla: bool,
    length: int | None,
    options: dict[str, Any],
    model: str,
    models_dir: Path | None,
    precision: str,
) -> None:
    """Export a SavedModel for TF Serving.

    It becomes the next numbered version in BASE_DIR, whose folder is printed. The generation flags fix the options of
    the serving_default signature.
    """
    options["max_new_tokens"] = length
    Options().updated(options)  # A mistake should not wait for a download.
    click.echo(bytes(loading.load(model, models_dir, precision).export(base_dir, xla, **options)))
