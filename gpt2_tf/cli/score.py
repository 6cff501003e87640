"""`gpt2-tf score`"""

import math
import sys
from pathlib import Path

import click

from gpt2_tf.cli import flags, loading, output
from gpt2_tf.cli.feed import Feed
from gpt2_tf.cli.inputs import Source
from gpt2_tf.errors import GPT2Error


@click.command()
@flags.source
@click.option("--context", help="What comes before each text. It is not scored.")
@click.option("--bos", is_flag=True, help="Put <|endoftext|> first, so that the first token is scored too.")
@click.option("--stride", type=int, help="How far the window moves over a long text. [default: half the window]")
@flags.allow_special
@click.option("--tokens", is_flag=True, help="Print a row for each token.")
@click.option("--words", is_flag=True, help="Print a row for each word, with its surprisal in bits.")
@flags.as_json
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--color", is_flag=True, help="In a terminal, colour each text by surprisal.")
@flags.model
@flags.models_dir
@flags.precision
def score(
    source: Source,
    context: str | None,
    bos: bool,
    stride: int | None,
    allow_special: bool,
    tokens: bool,
    words: bool,
    as_json: bool,
    as_csv: bool,
    color: bool,
    model: str,
    models_dir: Path | None,
    precision: str,
) -> None:
    """Print how likely each TEXT, or each line of a file or pipe, is.

    JSON Lines input has "text", and may have "context" and "id". The total over all texts comes last; with --json or
    --csv it goes to standard error.
    """
    from gpt2_tf.cli.score_report import Report
    from gpt2_tf.scoring.result import perplexity

    if tokens and words:
        raise GPT2Error("--tokens and --words were both given; choose one")
    if as_json + as_csv + color > 1:
        raise GPT2Error("more than one of --json, --csv and --color was given; choose one")
    if color and (tokens or words):
        raise GPT2Error("--color shows whole texts; drop it, or drop --tokens and --words")
    feed = Feed(source.required().rows(["text", "prompt"], ["context"]), source.may_block)
    gpt2 = loading.load(model, models_dir, precision)
    gpt2.score([], stride=stride, bos=bos)  # a bad flag is refused before anything is printed
    unit = "token" if tokens else "word" if words else "text"
    report = Report(gpt2.encoder, unit, as_json, as_csv, color and sys.stdout.isatty())

    number = scored_texts = scored_tokens = 0
    total = 0.0
    with output.progress("text", source.count()) as set_done:
        for batch in feed.batches():
            good = [row for row in batch if not row.error]
            contexts = [row.fields.get("context", context) for row in good]
            results = gpt2.score_each([row.text for row in good], contexts, stride, bos, allow_special=allow_special)
            for row in batch:
                number += 1
                result = row.error or next(results)
                set_done(number)
                if isinstance(result, GPT2Error):
                    row.report(result)
                else:
                    report.add(number, row, result)
                    scored_texts, scored_tokens = scored_texts + 1, scored_tokens + len(result.ids)
                    total += math.fsum(result.logprobs)
    mean = perplexity(total, scored_tokens)
    report.finish(
        f"total: texts {scored_texts}, scored tokens {scored_tokens}, log-probability {total:.3f}, "
        f"perplexity {'none' if mean is None else format(mean, '.3f')}"
    )
    if scored_texts < number:
        click.get_current_context().exit(2)
