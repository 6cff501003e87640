"""`gpt2-tf download`"""

from pathlib import Path

import click

from gpt2_tf.cli import flags


@click.command()
@click.argument("size")
@click.option(
    "--source",
    type=click.Choice(["hub", "openai"]),
    default="hub",
    show_default=True,
    help="The Hugging Face Hub or OpenAI's own host. Both give OpenAI's files.",
)
@flags.models_dir
def download(size: str, source: str, models_dir: Path | None) -> None:
    """Download a model and print its folder.

    SIZE is 124M, 355M, 774M, 1558M or a Hub id. An interrupted download resumes. A model that is already there is
    checked and never overwritten.
    """
    from gpt2_tf.checkpoint import download as downloads

    click.echo(bytes(downloads.download(size, models_dir, source)))
