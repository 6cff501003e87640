"""CTranslate2."""

import json
from pathlib import Path

import ctranslate2  # type: ignore[import-untyped]

from benchmarks.contestants.base import BaseRunner, Setup
from benchmarks.workloads import Job

GENERATING_BATCH_ROWS = 16
SCORING_BATCH_TOKENS = 768


class Runner(BaseRunner):
    def __init__(self, setup: Setup) -> None:
        folder = setup.prepared("ctranslate2")
        self._generator = ctranslate2.Generator(folder, compute_type=setup.precision, intra_threads=setup.threads)
        self._pieces = json.loads(Path(folder, "vocabulary.json").read_bytes())

    def generate(self, job: Job) -> list[list[int]]:
        ctranslate2.set_random_seed(job.seed)
        results = self._generator.generate_batch(
            self._spelled(job.rows),
            max_batch_size=GENERATING_BATCH_ROWS,
            max_length=job.new_tokens,
            end_token=[],
            include_prompt_in_result=False,
            sampling_topk=1 if job.greedy else job.top_k,
            sampling_topp=job.top_p,
        )
        return [result.sequences_ids[0] for result in results]

    def score(self, rows: list[list[int]]) -> list[list[float]]:
        results = self._generator.score_batch(
            self._spelled(rows), max_batch_size=SCORING_BATCH_TOKENS, batch_type="tokens", max_input_length=0
        )
        return [result.log_probs for result in results]

    def _spelled(self, rows: list[list[int]]) -> list[list[str]]:
        return [[self._pieces[token] for token in row] for row in rows]
