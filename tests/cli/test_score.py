import csv
import io
import math
import sys

import click
import pytest


def test_json_holds_the_whole_result_and_the_total_goes_to_standard_error(run, saved, tiny):
    lines = '{"id": 7, "text": " one", "context": "The"}\n{"text": [999]}\n{"text": ""}\n'
    ran = run("score", "--input", saved(lines), "--json")
    (score,), (first, empty) = tiny.score(" one", "The"), ran.rows
    assert (first["id"], first["ids"], first["words"][0]["text"]) == (7, score.ids, "one")
    assert first["logprobs"] == pytest.approx(score.logprobs, abs=1e-5)
    assert empty["perplexity"] is None
    assert ran.status == 2
    assert "line 2: token id 999" in ran.err
    assert f"texts 2, scored tokens {len(score.ids)}," in ran.err


def test_the_table_ends_with_the_total_over_all_tokens(run, tiny):
    texts = ["The cat\nsat", "a"]
    head, *rows, total = run("score", *texts, "--bos").out.splitlines()
    logprobs = [logprob for score in tiny.score(texts, bos=True) for logprob in score.logprobs]
    assert head.split() == ["row", "tokens", "logprob", "perplexity", "text"]
    assert [row.rsplit("  ", 1)[1] for row in rows] == [r"The cat\nsat", "a"]
    assert float(total.split()[-1]) == pytest.approx(math.exp(-sum(logprobs) / len(logprobs)), abs=0.01)


def test_words_and_tokens_add_up_alike(run):
    text = "The 東京 cat"
    words, tokens = (run("score", text, "--bos", "--json", unit).rows for unit in ("--words", "--tokens"))
    assert [text[word["start"] : word["end"]] for word in words] == [word["word"] for word in words] == text.split()
    assert sum(word["surprisal"] for word in words) == pytest.approx(sum(token["surprisal"] for token in tokens))


def test_csv_keeps_formulas_as_text(run):
    texts = ["=1+1", " @x", "+a", "-b", 'say "a, b"\nthen', "\x1b[2J"]
    rows = list(csv.DictReader(io.StringIO(run("score", "--csv", "--", *texts).out)))
    assert [row["text"] for row in rows] == ["'=1+1", "' @x", "'+a", "'-b", 'say "a, b"\nthen', r"\x1b[2J"]
    assert all(float(row["logprob"]) < 0 for row in rows)


def test_colour_appears_in_a_terminal_only_and_keeps_the_text(run, monkeypatch):
    plain = run("score", "The 東京 cat", "--color").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    coloured = run("score", "The 東京 cat", "--color").out
    assert click.unstyle(coloured) == plain != coloured


@pytest.mark.parametrize(
    "arguments", [[], ["a", "--stride", "0"], ["a", "--json", "--csv"], ["a", "--words", "--tokens"]]
)
def test_mistakes_print_no_table(run, arguments):
    ran = run("score", *arguments)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)


def test_tokenize_shows_ids_and_pieces(run, tiny):
    (row,) = run("tokenize", "The 東", "--json").rows
    assert row["ids"] == tiny.encoder.encode("The 東")
    assert row["pieces"] == ["The", " ", r"\xe6", r"\x9d", r"\xb1"]
