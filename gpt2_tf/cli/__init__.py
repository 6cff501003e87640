"""The `gpt2-tf` command. Subcommands import TensorFlow only when they run, so that `--help` is instant."""

import sys

import click

from gpt2_tf.errors import GPT2Error


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="gpt2-tf")
def commands() -> None:
    """GPT-2 on TensorFlow 2 and XLA."""


def main() -> None:
    try:
        commands(prog_name="gpt2-tf")
    except GPT2Error as error:
        click.echo(f"gpt2-tf: {error}", err=True)
        sys.exit(2)
