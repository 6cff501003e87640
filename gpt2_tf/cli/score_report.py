"""Scores as a table, JSON Lines or CSV, with a row for each text, token or word."""

import csv
import dataclasses
import io
import json
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from gpt2_tf.cli import output
from gpt2_tf.cli.inputs import InputRow
from gpt2_tf.encoder import Encoder
from gpt2_tf.pieces import piece
from gpt2_tf.scoring.result import Score, bits

# The last column is the one that holds the user's text.
_COLUMNS = {
    "text": ("tokens", "logprob", "perplexity", "text"),
    "token": ("start", "end", "token_id", "logprob", "surprisal", "is_greedy", "token"),
    "word": ("start", "end", "surprisal", "word"),
}
_COLUMN_WIDTH = 10
_SHOWN_CHARACTERS = 80
_HEAT = (231, 230, 229, 223, 222, 216, 210, 203)  # white to red, of a terminal's 256 colours
_BITS_A_COLOUR = 2.5


class Report:
    def __init__(self, encoder: Encoder, unit: str, as_json: bool, as_csv: bool, color: bool) -> None:
        self._encoder, self._unit = encoder, unit
        self._as_json, self._as_csv, self._color = as_json, as_csv, color
        if as_csv:
            output.write(_csv_line(["row", "id", *_COLUMNS[unit]]))
        elif not as_json:
            output.write(_table_line(["row", *_COLUMNS[unit][:-1]], unit))

    def add(self, number: int, row: InputRow, score: Score) -> None:
        text = row.text if isinstance(row.text, str) else self._encoder.decode(row.text)
        entries = self._entries(text, score)
        lines: Iterable[str]
        if self._as_json and self._unit == "text":
            lines = [output.json_line(row.record(vars(score) | {"words": list(map(dataclasses.asdict, score.words))}))]
        elif self._as_json:
            named = (dict(zip(_COLUMNS[self._unit], entry, strict=True)) for entry in entries)
            lines = (output.json_line({"row": number, **row.label, **fields}) for fields in named)
        elif self._as_csv:
            lines = (_csv_line([number, row.label.get("id"), *entry]) for entry in entries)
        else:
            lines = (_table_line([number, *figures], self._shown(last, score)) for *figures, last in entries)
        output.write("".join(lines))

    def finish(self, total: str) -> None:
        print(total, file=sys.stderr if self._as_json or self._as_csv else sys.stdout, flush=True)

    def _entries(self, text: str, score: Score) -> Iterator[tuple[Any, ...]]:
        if self._unit == "text":
            yield len(score.ids), math.fsum(score.logprobs), score.perplexity, text
        elif self._unit == "word":
            yield from ((word.start, word.end, word.surprisal, word.text) for word in score.words)
        else:
            for span, token, logprob, first in zip(
                score.offsets, score.ids, score.logprobs, score.is_greedy, strict=True
            ):
                yield *span, token, logprob, bits(logprob), first, piece(self._encoder, token)

    def _shown(self, text: str, score: Score) -> str:
        if self._color:
            return _coloured(text, score)
        line = output.one_line(text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…")
        return f'"{line}"' if self._unit == "token" else line


def _table_line(figures: Iterable[Any], last: str) -> str:
    cells = ("-" if x is None else f"{x:.3f}" if isinstance(x, float) else str(x) for x in figures)
    return " ".join(cell.rjust(_COLUMN_WIDTH) for cell in cells) + f"  {last}\n"


def _csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return line.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    if isinstance(cell, list | dict):
        cell = json.dumps(cell)
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + output.visible(cell)


def _coloured(text: str, score: Score) -> str:
    done = score.offsets[0][0] if score.offsets else len(text)
    parts, surprisal = [output.one_line(text[:done])], 0.0
    # Tokens that split a character colour it together.
    starts = [start for start, _ in score.offsets[1:]] + [len(text)]
    for end, logprob in zip(starts, score.logprobs, strict=False):
        surprisal += bits(logprob)
        if end > done:
            heat = _HEAT[min(int(surprisal / _BITS_A_COLOUR), len(_HEAT) - 1)]
            parts.append(click.style(output.one_line(text[done:end]), fg="black", bg=heat))
            done, surprisal = end, 0.0
    return "".join(parts)
