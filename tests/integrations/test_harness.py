import functools
import json
import math
import random
import runpy
import sys

import numpy as np
import pytest

pytest.importorskip("lm_eval", reason="needs the eval extra")

from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM
from lm_eval.api.registry import model_registry
from lm_eval.tasks import TaskManager

from gpt2_tf import GPT2Error
from gpt2_tf.integrations.harness import GPT2LM
from tests.records import TINY

LAMBADA = TINY.parent.parent / "examples" / "lambada"
WINDOW = 64
LONG = " ".join(f"word {number}" for number in range(40))


@pytest.fixture(scope="module")
def lm(gpt2):
    return GPT2LM(gpt2)


def ask(lm, kind, *arguments):
    return getattr(lm, kind)([Instance(kind, {}, args, 0) for args in arguments])


def plain_score(gpt2, ids, scored):
    """The last `scored` of `ids`, after as many as the window holds, from the model's own logits."""
    ids = ids[-WINDOW - 1 :]
    padded = ids[:-1] + [0] * (WINDOW + 1 - len(ids))
    logits = gpt2.model(np.array([padded], np.int32))["logits"].numpy()[0, : len(ids) - 1][-scored:].astype(float)
    logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logprobs[range(scored), ids[-scored:]].sum(), logits.argmax(axis=1).tolist() == ids[-scored:]


@pytest.mark.parametrize(
    ("request_", "context", "continuation"),
    [
        (("The cat", " sat down"), "The cat", " sat down"),
        (("The cat ", "sat down"), "The cat", " sat down"),
        (("", "The cat"), "<|endoftext|>", "The cat"),
        ((" ", "the cat"), "<|endoftext|>", " the cat"),
        (("in th", "e"), "in th", "e"),
        ((LONG, " and so on" * 7), LONG, " and so on" * 7),
    ],
    ids=["plain", "trailing space", "no context", "blank context", "merging", "past the window"],
)
def test_loglikelihood(gpt2, lm, request_, context, continuation):
    before, ids = (gpt2.encoder.encode(text, allow_special=True) for text in (context, continuation))
    total, is_greedy = plain_score(gpt2, before + ids, len(ids))
    assert ask(lm, "loglikelihood", request_) == [(pytest.approx(total, abs=1e-3), is_greedy)]


def test_greedy_means_every_token(gpt2, lm):
    context = gpt2.encoder.encode("The cat")
    ids = gpt2.generate([context], temperature=0, max_new_tokens=3, ignore_eos=True)[0].ids
    spoiled = [*ids[:-1], (ids[-1] + 1) % gpt2.hparams.n_vocab]
    answers = lm._loglikelihood_tokens([(("", ""), context, ids), (("", ""), context, spoiled)])
    assert [is_greedy for _, is_greedy in answers] == [True, False]


def test_rolling_scores_each_token_once_and_fills_the_last_window(gpt2, lm):
    texts = [LONG, "", "a", "~" * WINDOW, "~" * (WINDOW + 1)]
    expected = []
    for text in texts:
        ids = [gpt2.encoder.end_of_text, *gpt2.encoder.encode(text)]
        starts = range(1, len(ids), WINDOW)
        expected.append(sum(plain_score(gpt2, ids[: at + WINDOW], len(ids[at : at + WINDOW]))[0] for at in starts))
    assert ask(lm, "loglikelihood_rolling", *[(text,) for text in texts]) == pytest.approx(expected, abs=1e-2)


def test_generate_until_is_greedy_and_stops(gpt2, lm):
    text = gpt2.generate("The cat", temperature=0, max_new_tokens=12)[0].text
    stop = next(character for character in reversed(text) if character.isascii())
    cut = gpt2.generate([gpt2.encoder.encode(LONG)[12 - WINDOW :]], temperature=0, max_new_tokens=12)[0].text
    assert ask(
        lm,
        "generate_until",
        ("The cat", {"max_gen_toks": 12}),
        ("The cat", {"max_gen_toks": 12, "until": ["", "never", stop]}),
        ("The cat", {"max_new_tokens": 12, "until": stop, "do_sample": False, "temperature": 0.7}),
        (LONG, {"max_gen_toks": 12}),
    ) == [text, text.split(stop)[0], text.split(stop)[0], cut]


def test_sampled_repeats_differ_and_follow_the_harness_seed(lm):
    def repeats():
        random.seed(0)
        return ask(lm, "generate_until", *[("The cat", {"do_sample": True, "temperature": 5, "max_gen_toks": 8})] * 4)

    first = repeats()
    assert len(set(first)) == 4
    assert repeats() == first


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"max_gen_toks": WINDOW}, "no room"), ({"typical_p": 0.5}, "not an option"), ({"n": 2}, "repeats")],
)
def test_settings_that_cannot_be_honoured_raise(lm, settings, message):
    with pytest.raises(GPT2Error, match=message):
        ask(lm, "generate_until", ("The cat", settings))


def test_a_wrong_model_argument_names_the_right_ones():
    with pytest.raises(GPT2Error, match=r"'pretrained' is not a model argument; use model"):
        GPT2LM.create_from_arg_string("pretrained=355M")


def test_answers_reach_the_cache_as_they_come(gpt2, tmp_path):
    lm = GPT2LM(gpt2)
    cached = CachingLM(lm, str(tmp_path / "cache.db"))
    answers = ask(lm, "loglikelihood", ("The cat", " sat"))
    lm.gpt2 = None
    assert ask(cached, "loglikelihood", ("The cat", " sat")) == answers
    cached.dbdict.close()


@pytest.fixture
def passages(tmp_path):
    texts = ["The cat sat on the mat", "“Where is the café?” he asked.\n\nShe had not seen the café"]
    file = tmp_path / "passages.jsonl"
    file.write_text("".join(json.dumps({"text": text}) + "\r\n" for text in texts) + "\r\n", encoding="utf-8-sig")
    return file, texts


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_the_command_runs_the_local_task(gpt2, passages, tmp_path, monkeypatch):
    file, texts = passages
    command = ["lm-eval", "run", "--model", "gpt2-tf", "--model_args", f"model={TINY}", "--output_path", str(tmp_path)]
    command += ["--tasks", str(LAMBADA / "lambada_local.yaml"), "--metadata", json.dumps({"file": str(file)})]
    monkeypatch.setattr(sys, "argv", [*command, "--seed", "0,0,None,0"])  # seeding PyTorch would import it
    monkeypatch.setenv("DISABLE_MULTIPROC", "1")  # the harness would fork this threaded process
    # The harness would spend most of this test's time on listing its own tasks and the installed packages.
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    monkeypatch.setattr("lm_eval.tasks.TaskManager", functools.partial(TaskManager, include_defaults=False))
    monkeypatch.delitem(model_registry._objs, "gpt2-tf")  # as in a fresh process
    runpy.run_module("gpt2_tf.integrations.harness", run_name="__main__")

    results = json.loads(next(tmp_path.rglob("results_*.json")).read_bytes())["results"]["lambada_local"]
    scores = gpt2.score([" mat", " café"], [text.rpartition(" ")[0] for text in texts], stride=WINDOW)
    assert math.log(results["perplexity,none"]) == pytest.approx(-np.mean([sum(s.logprobs) for s in scores]), abs=1e-3)
    assert results["acc,none"] == np.mean([all(score.is_greedy) for score in scores])
    assert "hf" in model_registry


def test_the_last_token_example(gpt2, passages, monkeypatch, capsys):
    file, texts = passages
    monkeypatch.setattr(sys, "argv", ["last_token.py", str(file), "--model", str(TINY)])
    monkeypatch.syspath_prepend(LAMBADA)
    runpy.run_path(str(LAMBADA / "last_token.py"))
    right = sum(plain_score(gpt2, gpt2.encoder.encode(text), 1)[1] for text in texts)
    assert capsys.readouterr().out.startswith(f"{right} of 2 last tokens")
