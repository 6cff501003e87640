"""Exports of OpenAI's models against the original's records."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from gpt2_tf import GPT2
from tests.records import read_records
from tests.serving.client import Client, columns, generate_row, id_inputs
from tests.serving.expected import completions, mixed_rows

pytestmark = pytest.mark.download

WITHOUT_THE_PROJECT = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
sys.modules.update(gpt2_tf=None, t2t_attention=None)  # Importing either now fails.
import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
generate = model.signatures["generate"]
specs = generate.structured_input_signature[1]

def call(inputs):
    reply = generate(**{name: tf.constant(values, specs[name].dtype) for name, values in inputs.items()})
    return [text.decode() for text in reply["text"].numpy()]

print(json.dumps(list(ThreadPoolExecutor().map(call, json.load(sys.stdin)))))
"""


def recorded(size):
    """Rows for the prompts that were given as text, and the texts that the original made of them."""
    records = [record for record in read_records(f"gpt2_{size}") if record["text"] is not None]
    rows = [generate_row(x["text"], temperature=0, max_new_tokens=len(x["greedy_ids"])) for x in records]
    return rows, [record["greedy_text"].partition("<|endoftext|>")[0] for record in records]


@pytest.fixture(scope="module", params=[False, True], ids=["default", "xla"])
def served(request, gpt2_124m, tmp_path_factory):
    folder = gpt2_124m.export(tmp_path_factory.mktemp("124M"), xla=request.param)
    with Client(folder, xla=request.param) as client:
        yield client
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def sampled(gpt2_124m):
    rows = mixed_rows(6, longest_prompt=100, longest_completion=16)
    return rows, completions(gpt2_124m, rows)


def test_recorded_greedy_texts_in_one_batch(served):
    rows, texts = recorded("124M")
    assert [reply["text"] for reply in served.generate(rows)] == texts
    assert (served.folder / "saved_model.pb").stat().st_size < 10e6


def test_concurrent_calls_equal_python(served, sampled):
    rows, expected = sampled
    replies = served.at_once([("generate", columns(part)) for part in (rows, rows[:2], rows[2:4], rows[4:])])
    assert replies == [expected, expected[:2], expected[2:4], expected[4:]]


def test_recorded_scores_and_logits(served):
    records = [record for record in read_records("gpt2_124M") if record["text"] and len(record["ids"]) < 100]
    scores = served.call("score", text=[record["text"] for record in records])
    logits = served.call("next_token", **id_inputs([record["ids"] for record in records]))
    for record, score, last in zip(records, scores, logits, strict=True):
        np.testing.assert_allclose(score["logprobs"], record["logprobs"][: len(record["ids"]) - 1], atol=1e-3)
        np.testing.assert_allclose(last["logits"][::499], record["last_logits_every_499th"], atol=1e-3)


def test_python_loader_without_the_project(served, sampled):
    (greedy, texts), (rows, expected) = recorded("124M"), sampled
    calls = json.dumps([columns(greedy[:4]), columns(rows)])
    command = [sys.executable, "-c", WITHOUT_THE_PROJECT, served.folder]
    output = subprocess.run(command, input=calls, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert json.loads(output) == [texts[:4], [reply["text"] for reply in expected]]


@pytest.mark.slow
def test_774m(tmp_path):
    folder = GPT2.load("774M").export(tmp_path)
    try:
        assert (folder / "saved_model.pb").stat().st_size < 10e6
        rows, texts = recorded("774M")
        with Client(folder) as client:
            assert [reply["text"] for reply in client.generate(rows)] == texts
    finally:
        shutil.rmtree(folder)
