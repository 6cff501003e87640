import io
import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from gpt2_tf.cli import loading, output
from tests.builders import Reciter
from tests.cli.running import Ran, start
from tests.records import TINY

SHORT = ("--max-new-tokens", "6", "--seed", "1")


def expected(tiny, prompts, **options):
    return tiny.generate(prompts, **{"max_new_tokens": 6, "seed": 1} | options)


def test_one_prompt_prints_its_continuation(run, tiny):
    assert run("generate", "The", *SHORT) == (0, output.visible(expected(tiny, "The")[0].text) + "\n", "")


def test_the_originals_flags_give_unconditional_samples(run, tiny):
    flags = "--nsamples 2 --length 6 --top_k 40 --top_p 0.9 --temperature 0.7 --batch_size 1 --seed 1"
    ran = run("generate", "--model_name", "tiny", "--models_dir", TINY.parent, *flags.split())
    samples = enumerate(expected(tiny, "", n=2, top_k=40, top_p=0.9, temperature=0.7), 1)
    assert ran.out == "".join(f"{'=' * 40} SAMPLE {n} {'=' * 40}\n{output.visible(c.text)}\n" for n, c in samples)


def test_zero_is_a_value_not_an_absent_flag(run, tiny):
    (row,) = run("generate", "The", "--temperature", "0", "--seed", "0", "--json").rows
    assert (row["seed"], row["ids"]) == (0, tiny.generate("The", temperature=0)[0].ids)


def test_json_rows_have_their_own_options_and_a_bad_one_costs_only_itself(run, saved, tiny):
    lines = [
        {"id": "a", "prompt": "The", "n": 2, "top_k": 3.0, "stop": None},
        {"prompt": "x", "top_p": 7},
        {"prompt": [999]},
        {"prompt": "x", "temprature": 1},
        {"id": 5, "prompt": [1, 2], "source": "web"},
    ]
    ran = run("generate", "--input", saved("\n".join([*map(json.dumps, lines), "", "{oops"])), "--json", *SHORT)
    assert ran.status == 2
    assert [(row["id"], row["prompt"]) for row in ran.rows] == [("a", "The"), ("a", "The"), (5, [1, 2])]
    assert [row["ids"] for row in ran.rows] == [
        c.ids for c in expected(tiny, "The", n=2, top_k=3) + expected(tiny, [[1, 2]])
    ]
    assert set(ran.rows[0]) == {"id", "prompt", "text", "ids", "logprobs", "finish_reason", "seed"}
    for message in (
        "line 2: top_p is 7",
        "line 3: token id 999",
        "line 4: 'temprature'",
        "line 7: not a JSON",
        "'source'",
    ):
        assert message in ran.err


def test_interactive_takes_prompts_of_several_lines(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"one\ntwo\n\n{'x' * 99}\n\n\nlast"))
    ran = run("generate", "--interactive", "--json", *SHORT)
    assert (ran.status, [row["prompt"] for row in ran.rows]) == (0, ["one\ntwo", "last"])
    assert "99 tokens" in ran.err


@pytest.mark.parametrize("form", [[], ["--json"], ["-n", "2"]], ids=str)
def test_generated_control_characters_cannot_drive_the_terminal(run, monkeypatch, tiny, form):
    text = "\x1b[2J\r\x07\x9b"
    monkeypatch.setattr(loading, "load", lambda *_: Reciter(tiny.encoder).of(text))
    ran = run("generate", "\x1b", "--temperature", "0", "--length", len(tiny.encoder.encode(text)), *form)
    assert ran.out.replace("\n", "").isprintable()
    assert ran.rows[0]["text"] == text if "--json" in form else r"\x1b[2J\r\x07\x9b" in ran.out


@pytest.mark.parametrize(
    "arguments",
    [
        ["a", "--temperature", "nan"],
        ["a", "--top-k", "-1"],
        ["a", "--top-k", "many"],
        ["a", "--no-such-flag"],
        ["x" * 65],
        ["a", "b", "--nsamples", "0"],
        ["x" * 65, "--nsamples", "0"],
        ["a", "--input", "b"],
        ["--input", "absent\x1b.txt"],
    ],
    ids=lambda arguments: ascii(arguments)[:40],
)
def test_mistakes_get_one_line_and_status_2(run, arguments):
    ran = run("generate", *arguments)
    assert (ran.status, ran.out) == (2, "")
    assert ran.err.removesuffix("\n").isprintable()


def test_a_slow_pipe_is_answered_line_by_line_in_any_locale_until_ctrl_c():
    with start(
        "generate", "--json", *SHORT, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ) as process:
        for prompt in ("東京", "second"):
            process.stdin.write(f"{prompt}\n".encode())
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["prompt"] == prompt
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stdout.read(), process.stderr.read()) == (130, b"", b"")


def test_endless_samples_end_quietly_at_a_closed_pipe():
    with start("generate", "--nsamples", "0", "--json", *SHORT, stdin=subprocess.DEVNULL) as process:
        assert [json.loads(process.stdout.readline())["seed"] for _ in range(300)] == list(range(1, 301))
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_a_terminal_gets_a_progress_bar_and_results_stay_clean(saved):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    with start("generate", "--input", saved("a\nb\n"), "--json", *SHORT, stderr=terminal, env=environment) as process:
        assert len(Ran(0, process.communicate()[0].decode(), "").rows) == 2
    os.close(terminal)
    assert b"0/2" in os.read(screen, 9999)
    os.close(screen)


@pytest.mark.parametrize("arguments", [["--help"], ["generate", "--help"], ["tokenize", "--model", str(TINY), "a"]])
def test_commands_that_need_no_tensorflow_do_not_import_it(arguments):
    program = f"import sys; from gpt2_tf import cli; sys.exit(cli.run({arguments}) or 'tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
