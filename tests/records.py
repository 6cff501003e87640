"""Where the originals' recorded outputs are, and how to read them."""

import json
from pathlib import Path

REFERENCE = Path(__file__).parent / "reference"
TINY = Path(__file__).parent.parent / "checkpoints" / "tiny"


def read_records(name):
    with (REFERENCE / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
