"""`gpt2-tf convert`"""

from pathlib import Path

import click

from gpt2_tf.cli import flags


@click.command()
@click.argument("source")
@click.argument("dest", type=click.Path(path_type=Path))
@click.option("--to", type=click.Choice(["openai", "transformers"]), required=True, help="The format to write.")
@flags.models_dir
def convert(source: str, dest: Path, to: str, models_dir: Path | None) -> None:
    """Write a model in OpenAI's or transformers' format.

    SOURCE is a size, a folder, a checkpoint prefix or a Hub id. DEST is a new folder: nothing is overwritten.
    """
    from gpt2_tf.checkpoint import write

    click.echo(bytes(write.convert(source, dest, to, models_dir)))
