"""This project, through its Python interface."""

from benchmarks.contestants.base import BaseRunner, Setup
from benchmarks.workloads import Job
from gpt2_tf import GPT2


class Runner(BaseRunner):
    def __init__(self, setup: Setup) -> None:
        self._gpt2 = GPT2.load(setup.size, precision=setup.precision)

    def generate(self, job: Job) -> list[list[int]]:
        completions = self._gpt2.generate(
            job.rows,
            max_new_tokens=job.new_tokens,
            temperature=0 if job.greedy else 1,
            top_k=job.top_k,
            top_p=job.top_p,
            seed=job.seed,
            ignore_eos=True,
        )
        return [completion.ids for completion in completions]

    def score(self, rows: list[list[int]]) -> list[list[float]]:
        return [score.logprobs for score in self._gpt2.score(rows)]
