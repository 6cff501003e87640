"""transformers on PyTorch."""

from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from benchmarks.contestants.base import BaseRunner, Setup, score_padded
from benchmarks.workloads import Job

SCORING_BATCH_TOKENS = 768


class Runner(BaseRunner):
    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        self._model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            setup.prepared("transformers"), dtype=getattr(torch, setup.precision), attn_implementation="sdpa"
        )
        self._model.generation_config.eos_token_id = None

    @torch.inference_mode()
    def generate(self, job: Job) -> list[list[int]]:
        torch.manual_seed(job.seed)
        longest = max(map(len, job.rows))
        ids = torch.tensor([[-1] * (longest - len(row)) + row for row in job.rows])
        sampling = {} if job.greedy else {"do_sample": True, "top_k": job.top_k, "top_p": job.top_p}
        output = self._model.generate(
            ids.clamp(min=0), attention_mask=(ids >= 0).long(), max_new_tokens=job.new_tokens, **sampling
        )
        return [row[longest:] for row in output.tolist()]

    def score(self, rows: list[list[int]]) -> list[list[float]]:
        return score_padded(rows, SCORING_BATCH_TOKENS, self._logprobs)

    @torch.inference_mode()
    def _logprobs(self, padded: NDArray[np.int64]) -> NDArray[np.float32]:
        ids = torch.from_numpy(padded)
        logits = self._model(ids[:, :-1], use_cache=False).logits
        return np.asarray(logits.log_softmax(-1, dtype=torch.float32).gather(-1, ids[:, 1:, None])[..., 0])
