"""`gpt2-tf generate`"""

import collections
import dataclasses
import itertools
import select
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpt2_tf.cli import flags, loading, output
from gpt2_tf.cli.feed import Feed
from gpt2_tf.cli.inputs import InputRow, Source
from gpt2_tf.errors import GPT2Error
from gpt2_tf.options import BATCH_SIZES, OPTION_NAMES, Options, Request

if TYPE_CHECKING:
    from gpt2_tf.api import GPT2


@click.command()
@flags.source
@click.option("--interactive", is_flag=True, help="Ask for prompts; an empty line ends each.")
@flags.as_json
@flags.generation_options(*OPTION_NAMES)
@click.option("--batch-size", "--batch_size", type=int, help="The most rows to run at once. [default: 64]")
@flags.model
@flags.models_dir
@flags.precision
def generate(
    source: Source,
    interactive: bool,
    as_json: bool,
    options: dict[str, Any],
    batch_size: int | None,
    model: str,
    models_dir: Path | None,
    precision: str,
) -> None:
    """Continue each TEXT, or each line of a file or pipe.

    JSON Lines input has "prompt", and may have "id" and any option, as in {"prompt": "Hi", "top_k": 40}. With no prompt
    at all, the samples are unconditional.
    """
    if endless := options.get("n") == 0:
        del options["n"]
    checked = Options().updated(options)
    if batch_size is not None:
        BATCH_SIZES.checked("batch_size", batch_size)
    if interactive and (source.arguments or source.path or endless):
        raise GPT2Error("--interactive asks for its prompts; drop it, or drop the prompts, --input and --nsamples 0")

    feed, rows = None, [InputRow("", "")]
    if len(source.arguments) == 1 or (source.whole and not source.is_empty):
        rows = list(source.rows(["prompt"], OPTION_NAMES)) or rows
    elif not interactive and not source.is_empty:
        feed = Feed(source.rows(["prompt"], OPTION_NAMES), source.may_block)
        feed = None if feed.is_empty and not source.path else feed
    if endless and (feed or checked.num_beams > 1):
        raise GPT2Error("--nsamples 0 samples one prompt without end; give one prompt or none, and no beams")

    printer = _Printer(loading.load(model, models_dir, precision), options, batch_size, as_json)
    if feed:
        printer.batch(feed.polled(), source)
    elif endless:
        printer.endless(rows[0], checked.seed)
    elif interactive:
        for prompt in _typed_prompts():
            printer.single(InputRow("", prompt))
    else:
        printer.single(rows[0])
    if printer.failed and not interactive:
        click.get_current_context().exit(2)


def _typed_prompts() -> Iterator[str]:
    click.echo("End each prompt with an empty line. Ctrl-D quits.", err=True)
    typed: list[str] = []
    while True:
        click.echo("... " if typed else ">>> ", nl=False, err=True)
        line = sys.stdin.readline()
        # An empty line with more right behind it was pasted, not typed.
        pasted = line and sys.stdin.isatty() and select.select([sys.stdin], [], [], 0.05)[0]
        if line.strip("\r\n") or (typed and pasted):
            typed.append(line.rstrip("\r\n"))
        elif typed:
            yield "\n".join(typed)
            typed = []
        if not line:
            click.echo(err=True)
            return


@dataclasses.dataclass
class _Printer:
    gpt2: "GPT2"
    options: dict[str, Any]
    batch_size: int | None
    as_json: bool
    failed: bool = False

    def single(self, row: InputRow) -> None:
        options = Options().updated(self.options)
        if self.as_json or row.error or options.n > 1 or options.num_beams > 1:
            self._print([row], headed=options.n > 1, total=options.n)
            return
        try:
            pieces = self.gpt2.stream(row.text, **self.options)
        except GPT2Error as error:
            self._fail(row, error)
            return
        output.write(_echo(row))
        try:
            for piece in pieces:
                output.write(output.visible(piece))
        finally:
            output.write("\n")

    def endless(self, row: InputRow, seed: int | None) -> None:
        seeds = itertools.repeat(None) if seed is None else itertools.count(seed)
        rows = (dataclasses.replace(row, fields={"seed": seed}) for seed in seeds)
        self._print(rows, headed=True, stop_at_error=True)

    def batch(self, rows: Iterable[InputRow | None], source: Source) -> None:
        count = source.count()
        self._print(rows, headed=True, total=count and count * self.options.get("n", 1))

    def _print(
        self, rows: Iterable[InputRow | None], headed: bool, total: int | None = None, stop_at_error: bool = False
    ) -> None:
        in_flight: collections.deque[InputRow] = collections.deque()

        def requests() -> Iterator[Request | GPT2Error | None]:
            for row in rows:
                if row:
                    in_flight.append(row)
                yield _request(row) if row else None

        results = self.gpt2.generate_each(requests(), batch_size=self.batch_size, **self.options)
        oldest = 0
        with output.progress("sample", total) as set_done:
            for number, (index, result) in enumerate(results, 1):
                for _ in range(index - oldest):
                    in_flight.popleft()
                row, oldest = in_flight[0], index
                set_done(number)
                if isinstance(result, GPT2Error):
                    self._fail(row, result)
                    if stop_at_error:
                        return
                elif self.as_json:
                    output.write(output.json_line(row.record(vars(result))))
                else:
                    heading = f"{'=' * 40} SAMPLE {number} {'=' * 40}\n" if headed else ""
                    output.write(f"{heading}{_echo(row)}{output.visible(result.text)}\n")

    def _fail(self, row: InputRow, error: GPT2Error) -> None:
        row.report(error)
        self.failed = True


def _request(row: InputRow) -> Request | GPT2Error:
    try:
        return row.error or Request(row.text, **row.fields)
    except GPT2Error as error:
        return error


def _echo(row: InputRow) -> str:
    """A reader sees the prompt, dimmed, before its continuation; a program gets the continuation alone."""
    return click.style(output.visible(row.text), dim=True) if sys.stdout.isatty() and isinstance(row.text, str) else ""
