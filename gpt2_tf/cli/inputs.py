"""Where a command's texts come from: arguments, a file or a pipe, as plain lines or JSON Lines."""

import dataclasses
import difflib
import json
import os
import re
import stat
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from gpt2_tf.cli import lines, output
from gpt2_tf.errors import GPT2Error

# Arrays and indented JSON match too, so that they get an error instead of being taken for prompts.
_JSON_START = re.compile(r'\ufeff?\s*(\[?\s*\{\s*"|[\[{]\s*$)')


@dataclasses.dataclass
class InputRow:
    place: str  # for messages
    text: Any = None
    fields: dict[str, Any] = dataclasses.field(default_factory=dict)
    label: dict[str, Any] = dataclasses.field(default_factory=dict)  # its `id`, if it has one
    error: GPT2Error | None = None

    def record(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {**self.label, "prompt": self.text, **fields}

    def report(self, error: GPT2Error) -> None:
        output.report(f"{self.place}: {error}" if self.place else str(error))


@dataclasses.dataclass
class Source:
    arguments: Sequence[str]
    path: Path | None
    whole: bool
    input_format: str | None
    encoding: str

    def __post_init__(self) -> None:
        if self.arguments and self.path:
            raise GPT2Error("texts were given both as arguments and with --input; use one of the two")
        if self.whole and self.input_format == "jsonl":
            raise GPT2Error("--whole makes one text of the input, so it cannot be JSON Lines; drop one of the flags")

    @property
    def is_empty(self) -> bool:
        """Nothing was given, and standard input is a terminal or the null device."""
        return not (self.arguments or self.path) and (not sys.stdin or stat.S_ISCHR(os.fstat(0).st_mode))

    @property
    def may_block(self) -> bool:
        return not self.arguments and not (self.path and self.path.is_file())

    def required(self) -> Self:
        if self.is_empty:
            raise GPT2Error("there is no text; give it as an argument, with --input FILE or through a pipe")
        return self

    def count(self) -> int | None:
        """How many rows there are, if a progress bar will show it and it can be known beforehand."""
        if self.may_block or not sys.stderr.isatty():
            return None
        try:
            return len(self.arguments) or sum(1 for _ in self._lines())
        except GPT2Error:  # reported when the rows get that far
            return None

    def rows(self, text_keys: Sequence[str], field_names: Collection[str]) -> Iterator[InputRow]:
        """A row for each text, good or bad. JSON rows hold theirs under one of `text_keys`."""
        if self.arguments:
            for number, argument in enumerate(self.arguments, 1):
                yield InputRow(f"argument {number}" if len(self.arguments) > 1 else "", argument)
            return
        is_json = False if self.whole else self._is_json()
        ignored: set[str] = set()
        for number, line in self._lines():
            if is_json is None:
                is_json = bool(_JSON_START.match(line))
            row = InputRow(self._name if self.whole else f"{self._name}, line {number}")
            try:
                row.text = lines.checked(line, self.encoding)
                if is_json:
                    _fill_from_json(row, text_keys, field_names, ignored)
            except GPT2Error as error:
                row.error = error
            yield row

    @property
    def _from_stdin(self) -> bool:
        return self.path in (None, Path("-"))

    @property
    def _name(self) -> str:
        return "standard input" if self._from_stdin else str(self.path)

    def _is_json(self) -> bool | None:
        """None leaves it to the first line."""
        if self.input_format:
            return self.input_format == "jsonl"
        suffix = self.path.suffix.lower() if self.path else ""
        if suffix in (".csv", ".tsv"):
            raise GPT2Error(
                f"{self._name} is a spreadsheet's table; save its text column as plain lines or JSON Lines, "
                "or pass --input-format lines to take each line as it stands"
            )
        return True if suffix in (".jsonl", ".ndjson", ".json") else None

    def _lines(self) -> Iterator[tuple[int, str]]:
        try:
            # A reader of our own: a thread that waits on sys.stdin would hold its lock at exit.
            with open(0 if self._from_stdin else str(self.path), "rb", closefd=not self._from_stdin) as stream:
                yield from lines.numbered_lines(
                    lines.as_text(stream, self._name, self.encoding), self._name, self.whole
                )
        except OSError as error:
            raise GPT2Error(f"cannot read {self._name}: {error.strerror}; give --input a text file") from None


def _fill_from_json(row: InputRow, text_keys: Sequence[str], field_names: Collection[str], ignored: set[str]) -> None:
    remedy = (
        f'write one object a line, as in {{"{text_keys[0]}": "Hello"}}, or pass --input-format lines for plain text'
    )
    try:
        record = json.loads(row.text)
        if not isinstance(record, dict):
            raise GPT2Error(f"it holds a {type(record).__name__}")
        if "id" in record:
            row.label = {"id": record.pop("id")}
            json.dumps(row.label, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise GPT2Error(f"not a JSON object ({error}); {remedy}") from None
    # Tables saved as JSON have null in empty cells, and 40.0 in a column of whole numbers that has any.
    record = {key: _whole_if_possible(value) for key, value in record.items() if value is not None}
    if not (key := next((key for key in text_keys if key in record), None)):
        raise GPT2Error(f'there is no "{text_keys[0]}"; {remedy}')
    row.text = record.pop(key)
    for key, value in record.items():
        if key in field_names:
            row.fields[key] = value
        elif close := difflib.get_close_matches(key.lower(), field_names, n=1, cutoff=0.8):
            raise GPT2Error(f"{key!r} is not an option; did you mean {close[0]}?")
        elif key not in ignored and len(ignored) < 100:
            ignored.add(key)
            output.report(f"{row.place}: ignoring the field {key[:40]!r}, here and in later rows")


def _whole_if_possible(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
