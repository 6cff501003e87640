"""Flags that the benchmarks share."""

import argparse
from pathlib import Path

from benchmarks.corpus import Corpus
from gpt2_tf.checkpoint import load_encoder
from gpt2_tf.checkpoint.official import SIZES

WARM_UPS = 2  # gpt2-tf compiles stages in the first, and whole steps in the second


def count(value: str) -> int:
    if int(value) < 1:
        raise argparse.ArgumentTypeError(f"{value} is too few; use 1 or more")
    return int(value)


def _file(value: str) -> Path:
    if not Path(value).is_file():
        raise argparse.ArgumentTypeError(f"{value} is not a file")
    return Path(value)


def parser_with_text(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--text", type=_file, required=True, help="a UTF-8 file of prose")
    parser.add_argument("--model", choices=SIZES, default="124M", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="picks the passages and the samples")
    return parser


def corpus(flags: argparse.Namespace) -> Corpus:
    return Corpus(flags.text, load_encoder(flags.model), flags.seed)
