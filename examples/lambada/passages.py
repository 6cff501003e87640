"""Reads LAMBADA from a local file, which has one {"text": ...} object a line."""

import json
from pathlib import Path

import datasets

from gpt2_tf import GPT2Error


def read(file: str) -> list[str]:
    return [json.loads(line)["text"] for line in Path(file).read_bytes().splitlines() if line.strip()]


def load(file: str = "", **_: object) -> dict[str, datasets.Dataset]:
    """The task's data: each passage, split before its last space."""
    if not Path(file).is_file():
        raise GPT2Error(f"""file is {file!r}; name the passages with --metadata '{{"file": "lambada_test.jsonl"}}'""")
    parts = (text.rpartition(" ") for text in read(file))
    rows = [{"context": context, "last_word": space + word} for context, space, word in parts]
    return {"test": datasets.Dataset.from_list(rows)}
