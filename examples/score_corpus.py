"""Scores JSON lines of {"id": ..., "text": ...} with Apache Beam. Other flags go to Beam; see docs/beam.md."""

import argparse
import json
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import KeyedModelHandler, PredictionResult, RunInference
from apache_beam.options.pipeline_options import PipelineOptions

from gpt2_tf import GPT2Error
from gpt2_tf.integrations.beam import ScoringHandler


def keyed_text(line: bytes) -> tuple[Any, Any]:
    try:
        row = json.loads(line)
        return row.get("id"), row["text"]
    except (ValueError, AttributeError, KeyError):
        return None, GPT2Error(f"the line {line[:80]!r} is not a JSON object with a text, in UTF-8")


def json_line(key: Any, result: PredictionResult) -> str:
    score = result.inference
    if isinstance(score, GPT2Error):
        return json.dumps({"id": key, "error": str(score)})
    return json.dumps({"id": key, "tokens": len(score.ids), "perplexity": score.perplexity})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", required=True, help="a file or a pattern")
    parser.add_argument("--output", required=True, help="the start of the output files' names")
    parser.add_argument("--model", default="124M", help="as the workers see it")
    arguments, beam_flags = parser.parse_known_args()

    with beam.Pipeline(options=PipelineOptions(beam_flags)) as pipeline:
        (
            pipeline
            | beam.io.ReadFromText(arguments.input, coder=beam.coders.BytesCoder())
            | beam.Filter(lambda line: line.strip())
            | beam.Reshuffle()  # spreads one file's rows over the workers
            | beam.Map(keyed_text)
            | RunInference(KeyedModelHandler(ScoringHandler(arguments.model)))
            | beam.MapTuple(json_line)
            | beam.io.WriteToText(arguments.output, file_name_suffix=".jsonl")
        )


if __name__ == "__main__":
    main()
