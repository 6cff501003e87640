"""`gpt2-tf tokenize`"""

from pathlib import Path

import click

from gpt2_tf.cli import flags, output
from gpt2_tf.cli.inputs import Source
from gpt2_tf.errors import GPT2Error
from gpt2_tf.pieces import piece


@click.command()
@flags.source
@flags.allow_special
@flags.as_json
@flags.model
@flags.models_dir
def tokenize(source: Source, allow_special: bool, as_json: bool, model: str, models_dir: Path | None) -> None:
    """Print the tokens of each TEXT, or each line of a file or pipe."""
    from gpt2_tf.checkpoint import load_encoder

    rows = source.required().rows(["text", "prompt"], [])
    encoder = load_encoder(model, models_dir)
    failed, gap = False, ""
    for row in rows:
        try:
            if row.error:
                raise row.error
            ids = encoder.encode(row.text, allow_special)
        except GPT2Error as error:
            row.report(error)
            failed = True
            continue
        if as_json:
            output.write(output.json_line(row.record({"ids": ids, "pieces": [piece(encoder, token) for token in ids]})))
        else:
            output.write(gap + "".join(f'{token:6}  "{output.one_line(piece(encoder, token))}"\n' for token in ids))
            gap = "\n"
    if failed:
        click.get_current_context().exit(2)
