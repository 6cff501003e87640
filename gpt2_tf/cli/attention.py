"""`gpt2-tf attention`"""

import importlib.util
import itertools
from pathlib import Path

import click

from gpt2_tf.cli import flags, loading, output
from gpt2_tf.cli.inputs import Source
from gpt2_tf.errors import GPT2Error

MAX_TEXTS = 16
MAX_TOKENS = 256


@click.command()
@flags.source
@click.option("--output", "picture", required=True, type=click.Path(path_type=Path), help="A .png, .svg or .pdf file.")
@click.option("--layer", default="0", show_default=True, help="Numbers from 0, such as 4 or 0,5,11, or all.")
@click.option("--head", default="all", show_default=True, help="As --layer.")
@flags.allow_special
@flags.model
@flags.models_dir
def attention(
    source: Source, picture: Path, layer: str, head: str, allow_special: bool, model: str, models_dir: Path | None
) -> None:
    """Draw where each token of TEXT attends, as heat maps.

    Several texts are drawn as one left-padded batch, with its empty pad columns.
    """
    if not importlib.util.find_spec("matplotlib"):
        raise GPT2Error("drawing needs matplotlib; install it, or this project's plot extra")
    if picture.suffix.lower() not in (".png", ".svg", ".pdf") or not picture.parent.is_dir():
        raise GPT2Error(f"--output is {picture}; name a .png, .svg or .pdf file in a folder that exists")
    rows = list(itertools.islice(source.required().rows(["text", "prompt"], []), MAX_TEXTS + 1))
    if not 1 <= len(rows) <= MAX_TEXTS:
        raise GPT2Error(f"the input has {'too many' if rows else 'no'} texts to draw; give from 1 to {MAX_TEXTS}")
    gpt2 = loading.load(model, models_dir)
    from gpt2_tf import heatmaps
    from gpt2_tf.prompts import ids_of

    layers, heads = _numbers("--layer", layer, gpt2.hparams.n_layer), _numbers("--head", head, gpt2.hparams.n_head)
    most = min(MAX_TOKENS, gpt2.hparams.n_ctx)
    texts = []
    for row in rows:
        try:
            if row.error:
                raise row.error
            texts.append(ids_of(row.text, gpt2.encoder, gpt2.hparams, allow_special))
            if not 1 <= len(texts[-1]) <= most:
                raise GPT2Error(f"the text has {len(texts[-1]):,} tokens; give from 1 to {most}")
        except GPT2Error as error:
            row.report(error)
            click.get_current_context().exit(2)
    heatmaps.draw(gpt2.model, gpt2.encoder, texts, layers, heads).savefig(picture)
    output.write(f"{output.one_line(str(picture))}\n")


def _numbers(flag: str, value: str, count: int) -> list[int]:
    known = {str(number): number for number in range(count)}
    chosen = list(known) if value == "all" else [part.strip() for part in value.split(",")]
    if not known.keys() >= set(chosen):
        raise GPT2Error(f"{flag} is {value!r}; use numbers from 0 to {count - 1}, separated by commas, or all")
    return [known[name] for name in dict.fromkeys(chosen)]
