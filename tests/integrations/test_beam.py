import json
import os
import pickle
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("apache_beam", reason="needs the beam extra")

import apache_beam as beam
import grpc
from apache_beam.ml.inference.base import KeyedModelHandler, RunInference
from apache_beam.options.pipeline_options import PipelineOptions

from gpt2_tf import GPT2Error, Request
from gpt2_tf.integrations.beam import GenerationHandler, ScoringHandler
from tests.records import TINY

EXAMPLE = TINY.parent.parent / "examples" / "score_corpus.py"
RUNNER = "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"  # the default one downloads a program


def inferences(handler, rows, gpt2):
    results = handler.run_inference(rows, gpt2)
    assert [result.example for result in results] == rows
    return [result.inference for result in results]


def test_generation_gives_each_row_its_completions(gpt2):
    options = {"seed": 3, "max_new_tokens": 4}
    rows = ["The cat", [5, 6], Request("A dog", n=2), {"prompt": "A dog", "temperature": 0}]
    alone = [gpt2.generate([row], **options) for row in [*rows[:3], Request("A dog", temperature=0)]]
    results = inferences(GenerationHandler(TINY, **options), rows, gpt2)
    assert [[done.ids for done in row] for row in results] == [[done.ids for done in row] for row in alone]


def test_scoring_takes_contexts_and_options(gpt2):
    rows = ["The cat", [5, 6], "", {"text": " sat" * 40, "context": "The cat"}]
    alone = gpt2.score([*rows[:3], " sat" * 40], [None, None, None, "The cat"], stride=60, bos=True)
    for score, expected in zip(inferences(ScoringHandler(TINY, stride=60, bos=True), rows, gpt2), alone, strict=True):
        assert score.logprobs == pytest.approx(expected.logprobs, abs=1e-4)


@pytest.mark.parametrize(
    ("handler", "bad_rows"),
    [
        (
            GenerationHandler(TINY, max_new_tokens=4),
            ["~" * 65, {"prompt": "a", "top_p": 0}, {"prompt": "a", 1: 2}, {"prompt": "a", "self": 2}, {"text": "a"}],
        ),
        (ScoringHandler(TINY), [{"text": "a", "contxt": "b"}, {"text": "a", "context": 7}, {"prompt": "a"}]),
    ],
    ids=["generation", "scoring"],
)
def test_a_bad_row_gets_its_error_and_the_batch_completes(gpt2, handler, bad_rows):
    bad_rows = [*bad_rows, None, 7, b"bytes", [9999], "\ud800", ("key", "text"), GPT2Error("from an earlier step")]
    first, *errors, last = inferences(handler, ["The cat", *bad_rows, "A dog"], gpt2)
    assert all(isinstance(error, GPT2Error) for error in errors)
    assert not isinstance(first, GPT2Error)
    assert not isinstance(last, GPT2Error)
    assert [type(error) for error in inferences(handler, [{}], gpt2)] == [GPT2Error]


def test_mistakes_in_settings_raise_before_the_job_starts():
    with pytest.raises(GPT2Error, match="did you mean top_k"):
        GenerationHandler(topk=4)
    with pytest.raises(GPT2Error, match="batch_size is 0"):
        ScoringHandler(batch_size=0)
    with pytest.raises(GPT2Error, match="inference_args"):
        beam.Pipeline(argv=[RUNNER]) | beam.Create(["a"]) | RunInference(ScoringHandler(), inference_args={"bos": True})


def test_handlers_and_threads_share_one_model():
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda make: make(TINY).load_model(), [GenerationHandler, ScoringHandler] * 2))
    assert all(model is models[0] for model in models)


@pytest.fixture
def loopback_only(monkeypatch):
    """Beam's local runner would listen on every interface."""
    make_server = grpc.server

    def server(*args, **kwargs):
        made = make_server(*args, **kwargs)
        add_port = made.add_insecure_port
        made.add_insecure_port = lambda _: add_port("127.0.0.1:0")
        return made

    monkeypatch.setattr(grpc, "server", server)


@pytest.mark.usefixtures("loopback_only")
def test_two_worker_processes_keep_keys_and_load_once_each(gpt2, tmp_path):
    rows = {key: None if key % 8 == 3 else f"Row {key}" for key in range(32)}
    options = {"seed": 1, "max_new_tokens": 2}

    def logging_loads(handler_class):
        class Logged(handler_class):
            def load_model(self):
                model = super().load_model()
                (tmp_path / f"{os.getpid()}-{id(model)}.model").touch()
                return model

        return Logged

    def save(keyed, kind):
        (tmp_path / f"{keyed[0]}.{kind}").write_bytes(pickle.dumps(keyed[1]))

    handlers = {
        "score": logging_loads(ScoringHandler)(TINY, batch_size=4),
        "text": logging_loads(GenerationHandler)(TINY, batch_size=4, **options),
    }
    flags = [RUNNER, "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    with beam.Pipeline(options=PipelineOptions(flags)) as pipeline:
        keyed = pipeline | beam.Create(rows.items())
        for kind, handler in handlers.items():
            # The shuffle makes results and errors cross between processes.
            results = keyed | kind >> RunInference(KeyedModelHandler(handler)) | f"shuffle {kind}" >> beam.Reshuffle()
            results | f"save {kind}" >> beam.Map(save, kind)

    workers = [file.stem.split("-")[0] for file in tmp_path.glob("*.model")]
    assert len(workers) == len(set(workers) - {str(os.getpid())}) == 2
    for key, text in rows.items():
        score, generated = (pickle.loads((tmp_path / f"{key}.{kind}").read_bytes()) for kind in handlers)
        assert score.example == generated.example == text
        if text is None:
            assert "None is not a text" in str(score.inference) == str(generated.inference)
        else:
            assert score.inference.logprobs == pytest.approx(gpt2.score(text)[0].logprobs, abs=1e-4)
            assert generated.inference[0].ids == gpt2.generate(text, **options)[0].ids


def test_the_example_scores_a_file_with_bad_lines(gpt2, tmp_path, monkeypatch):
    lines = ['{"id": "a", "text": "The café"}', "", '{"id": "b", "text": ""}', '{"id": "c", "text": 7}', "{oops"]
    (tmp_path / "in.jsonl").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    flags = [f"--input={tmp_path / 'in.jsonl'}", f"--output={tmp_path / 'out'}", f"--model={TINY}", RUNNER]
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, *flags])
    runpy.run_path(str(EXAMPLE), run_name="__main__")

    written = [json.loads(line) for file in tmp_path.glob("out-*") for line in file.read_bytes().splitlines()]
    by_id = {row["id"]: row for row in written}
    assert len(written) == 4
    assert by_id["a"]["perplexity"] == pytest.approx(gpt2.score("The café")[0].perplexity, rel=1e-4)
    assert by_id["b"] == {"id": "b", "tokens": 0, "perplexity": None}
    assert "7 is not a text" in by_id["c"]["error"]
    assert "{oops" in by_id[None]["error"]
