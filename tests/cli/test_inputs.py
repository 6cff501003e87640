"""Input files as people save them. `tokenize` shows what the shared reader made of each."""

import gzip
import json
import random

import pytest

from gpt2_tf.cli import lines

PROMPTS = [" spaces  kept ", "café\u2028one\x0cprompt\x85", "[not json]"]
PLAIN = "\n".join(PROMPTS) + "\n"
JSON_LINES = "".join(json.dumps({"prompt": prompt}, ensure_ascii=False) + "\n" for prompt in PROMPTS)
SAVINGS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "bom on a blank line": lambda text: "\ufeff\n" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no last newline": lambda text: text[:-1],
}


@pytest.fixture
def read(run, saved):
    return lambda content, *flags, name="input.txt": run("tokenize", "--json", "--input", saved(content, name), *flags)


def prompts(ran):
    return [row["prompt"] for row in ran.rows]


@pytest.mark.parametrize("text", [PLAIN, JSON_LINES], ids=["lines", "jsonl"])
@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_how_a_file_was_saved_changes_nothing(read, text, save):
    ran = read(save(text))
    assert (ran.status, prompts(ran), ran.err) == (0, PROMPTS, "")


@pytest.mark.parametrize("saving", ["clean", "bom", "crlf", "no last newline"])
def test_whole_keeps_inner_lines(read, saving):
    assert prompts(read(SAVINGS[saving]("one\n\n two\n"), "--whole")) == ["one\n\n two"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_another_encoding_is_named_or_refused(read, encoding):
    content = "café\r\nnaïve\r\n".encode(encoding)
    assert prompts(read(content, "--encoding", encoding)) == ["café", "naïve"]
    refused = read(content)
    assert (refused.status, refused.out) == (2, "")
    assert "--encoding" in refused.err


def test_a_line_that_does_not_decode_costs_only_itself(read):
    ran = read(b"one\ntw\xe9\nthree\n")
    assert (ran.status, prompts(ran)) == (2, ["one", "three"])
    assert "line 2: byte 0xE9" in ran.err


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"PK\x03\x04\x14\0\0\0", "a.xlsx", "spreadsheet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "a.xls", "Excel"),
        ("prompt,top_k\nHello,4\n", "a.CSV", "spreadsheet"),
        (gzip.compress(b"Hello"), "a.gz", "gzip"),
        ('{"prompt": "\\ud800"}', "a.txt", "lone surrogate"),
        ('["a", "b"]', "a.json", "one object a line"),
        ('[{"text": "a"}]', "a.txt", "one object a line"),
        ('{"body": "a"}', "a.txt", 'no "text"'),
        ('{"text": "a", "id": NaN}', "a.txt", "not a JSON object"),
        ('{"text": ' + "[" * 99_999, "a.txt", "not a JSON object"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_other_files_get_a_message_that_names_the_cause(read, content, name, cause):
    ran = read(content, name=name)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err


def test_input_format_overrides_the_first_line(read):
    assert prompts(read('{"a": 1}', "--input-format", "lines")) == ['{"a": 1}']


def test_an_overlong_line_is_refused_and_earlier_rows_are_answered(run, saved, monkeypatch):
    monkeypatch.setattr(lines, "MAX_CHARACTERS", 10)
    ran = run("generate", "--json", "--input", saved("short\n" + "x" * 99))
    assert (ran.status, prompts(ran)) == (2, ["short"])
    assert "line 2: over 10 characters" in ran.err


def test_an_empty_file_gives_no_rows(run, saved):
    assert run("generate", "--input", saved("")) == (0, "", "")


@pytest.mark.parametrize("command", ["tokenize", "generate", "score"])
def test_damaged_files_give_results_or_messages(run, saved, command):
    rng = random.Random(0)
    with_options = '{"id": 1, "prompt": [1, 2], "context": "a", "top_k": 4, "stop": ["a"], "ignore_eos": true}\n'
    for _ in range(40):
        content = bytearray(rng.choice([PLAIN, JSON_LINES, with_options * 2]).encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.randint(0, 5)] = rng.choice([rng.randbytes(2), b"", b"[]", b"-1e999", b'"', b"\0"])
        flags = ["--encoding", rng.choice(["utf-8"] * 4 + ["utf-16", "shift_jis", "hex"]), "--json"]
        ran = run(
            command, "--input", saved(bytes(content)), *flags, *(["--length", 2] if command == "generate" else [])
        )
        assert ran.status == 0 or (ran.status == 2 and "gpt2-tf: " in ran.err)
        assert all("prompt" in row for row in ran.rows)
