"""The `gpt2-tf` command. Subcommands import TensorFlow only when they run, so that `--help` is instant."""

import faulthandler
import io
import os
import sys

import click

from gpt2_tf.cli import output
from gpt2_tf.cli.attention import attention
from gpt2_tf.cli.convert import convert
from gpt2_tf.cli.download import download
from gpt2_tf.cli.export import export
from gpt2_tf.cli.generate import generate
from gpt2_tf.cli.score import score
from gpt2_tf.cli.tokenize import tokenize
from gpt2_tf.errors import GPT2Error

INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


@click.group(
    commands=[attention, convert, download, export, generate, score, tokenize],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gpt2-tf")
def commands() -> None:
    """GPT-2 on TensorFlow 2 and XLA."""


def main() -> None:
    if not os.environ.get("GPT2_TF_DEBUG"):
        _silence_native_logs()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.exit(run(sys.argv[1:] or ["--help"]))


def _silence_native_logs() -> None:
    """TensorFlow's libraries log as they load, whatever the level, so Python alone keeps the real standard error."""
    descriptor = sys.stderr.fileno()
    sys.stderr = os.fdopen(
        os.dup(descriptor), "w", buffering=1, encoding=sys.stderr.encoding, errors="backslashreplace"
    )
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    faulthandler.enable(sys.stderr)  # a native crash still says so


def run(arguments: list[str]) -> int:
    """Runs a command and returns its exit status."""
    try:
        with commands.make_context("gpt2-tf", arguments) as context:
            commands.invoke(context)
    except click.exceptions.Exit as done:
        return done.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain
        return PIPE_CLOSED
    except (GPT2Error, OSError, click.ClickException) as error:
        output.report(error.format_message() if isinstance(error, click.ClickException) else str(error))
        return 2
    return 0
