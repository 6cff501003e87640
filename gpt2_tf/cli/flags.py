"""Flags that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gpt2_tf.cli.inputs import Source
from gpt2_tf.options import PRECISIONS, RANGES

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
precision = click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    default="float32",
    show_default=True,
    help="The lower two are faster, and change results slightly.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
allow_special = click.option("--allow-special", is_flag=True, help="Read <|endoftext|> in the input as one token.")

Command = Callable[..., None]

_HELP = {
    "max_new_tokens": "The most tokens to add. [default: half the window]",
    "temperature": "Lower is more predictable; 0 is greedy. [default: 1]",
    "top_k": "Draw from this many likeliest tokens. [default: 0, off]",
    "top_p": "Draw from the likeliest tokens that total at most this. [default: 1, off]",
    "min_p": "Drop tokens below this share of the likeliest one's probability. [default: 0, off]",
    "repetition_penalty": "Above 1, discourage tokens that have occurred. [default: 1, off]",
    "no_repeat_ngram_size": "Never repeat a run of this many tokens. [default: 0, off]",
    "seed": "Makes the output repeatable. [default: fresh for each sample]",
    "n": "Samples for each prompt; 0 samples one prompt without end. [default: 1]",
    "stop": "End at this text. May be repeated.",
    "ignore_eos": "Go on past <|endoftext|>.",
    "num_beams": "Above 1, use beam search. [default: 1]",
    "truncate_prompt": "Keep the end of a prompt that is longer than the window.",
    "allow_special": "Read <|endoftext|> in a prompt as one token.",
}
_OTHER_SPELLINGS = {
    "max_new_tokens": ["--length"],
    "n": ["-n", "--nsamples"],
    "top_k": ["--top_k"],
    "top_p": ["--top_p"],
}


def generation_options(*names: str) -> Callable[[Command], Command]:
    """Adds a flag for each named option. The command gets those that were given as `options`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in names}
            options = {name: value for name, value in given.items() if value not in (None, ()) and value is not False}
            command(options=options, **arguments)

        decorated: Command = gathered
        for name in reversed(names):
            kind: dict[str, Any] = {"multiple": True} if name == "stop" else {"is_flag": True}
            if name in RANGES:
                kind = {"type": int if RANGES[name].whole else float}
            spellings = [f"--{name.replace('_', '-')}", *_OTHER_SPELLINGS.get(name, ())]
            decorated = click.option(*spellings, name, help=_HELP[name], **kind)(decorated)
        return decorated

    return decorate


def source(command: Command) -> Command:
    """Adds the TEXT arguments and the input flags. The command gets them as `source`."""

    @click.argument("texts", nargs=-1, metavar="[TEXT]...")
    @click.option("--input", "path", type=click.Path(path_type=Path), help="Read from this file; - is standard input.")
    @click.option("--whole", is_flag=True, help="Take all the input as one text.")
    @click.option(
        "--input-format",
        type=click.Choice(["lines", "jsonl"]),
        help='[default: jsonl if the file is named so or starts with {", else lines]',
    )
    @click.option("--encoding", default="utf-8", show_default=True, help="The input's encoding.")
    @functools.wraps(command)
    def gathered(
        texts: tuple[str, ...], path: Path | None, whole: bool, input_format: str | None, encoding: str, **others: Any
    ) -> None:
        command(source=Source(texts, path, whole, input_format, encoding), **others)

    return gathered
