"""Prints how often the last token of a LAMBADA passage is the model's first choice."""

import argparse

import passages

from gpt2_tf import GPT2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="the passages, as JSON lines")
parser.add_argument("--model", default="124M")
arguments = parser.parse_args()

gpt2 = GPT2.load(arguments.model)
encoded = [gpt2.encoder.encode(text) for text in passages.read(arguments.file)]
scores = gpt2.score([ids[-1:] for ids in encoded], contexts=[ids[:-1] for ids in encoded])
right = sum(score.is_greedy[0] for score in scores)
print(f"{right:,} of {len(scores):,} last tokens: {right / len(scores):.2%}")
