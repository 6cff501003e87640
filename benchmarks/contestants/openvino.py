"""OpenVINO GenAI for generating, and the same model on OpenVINO's runtime for scoring."""

import functools
from typing import Any

import numpy as np
import openvino as ov  # type: ignore[import-untyped]
import openvino.opset13 as ops  # type: ignore[import-untyped]
import openvino_genai as genai  # type: ignore[import-untyped]
from numpy.typing import NDArray

from benchmarks.contestants.base import BaseRunner, Setup, score_padded
from benchmarks.workloads import Job

DRAFT_TOKENS = 5
NGRAM_SIZE = 3
PREFILL_TOKENS = 1024
SCORING_BATCH_TOKENS = 768


class Runner(BaseRunner):
    """Each of its three engines is built when a workload first needs it."""

    def __init__(self, setup: Setup) -> None:
        self._folder = setup.prepared("openvino-int8" if setup.precision == "int8" else "openvino-float32")
        self._variant = setup.variant
        self._properties: dict[str, Any] = {"INFERENCE_NUM_THREADS": setup.threads}
        if setup.precision == "float32":
            # Without these it silently takes bfloat16 where the processor has it, and an 8-bit cache.
            self._properties |= {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}

    def generate(self, job: Job) -> list[list[int]]:
        config = genai.GenerationConfig(max_new_tokens=job.new_tokens, ignore_eos=True, rng_seed=job.seed)
        if not job.greedy:
            config.do_sample, config.top_p = True, job.top_p
            config.top_k = job.top_k or config.top_k
        if self._variant == "lookup":
            config.num_assistant_tokens, config.max_ngram_size = DRAFT_TOKENS, NGRAM_SIZE
        rows = [ov.Tensor(np.array([row], np.int64)) for row in job.rows]
        if self._variant == "stateful":
            return list(self._stateful.generate(rows[0], config).tokens)
        return [result.m_generation_ids[0] for result in self._batching.generate(rows, [config] * len(rows))]

    def score(self, rows: list[list[int]]) -> list[list[float]]:
        return score_padded(rows, SCORING_BATCH_TOKENS, self._logprobs)

    @functools.cached_property
    def _stateful(self) -> Any:
        return genai.LLMPipeline(self._folder, "CPU", ATTENTION_BACKEND="SDPA", **self._properties)

    @functools.cached_property
    def _batching(self) -> Any:
        scheduler = genai.SchedulerConfig()
        scheduler.enable_prefix_caching = False
        scheduler.max_num_batched_tokens = PREFILL_TOKENS
        lookup = {"prompt_lookup": True} if self._variant == "lookup" else {}
        return genai.ContinuousBatchingPipeline(self._folder, scheduler, "CPU", self._properties | lookup)

    @functools.cached_property
    def _scoring(self) -> Any:
        """The model with the log-softmax inside it, so that the logits are never copied out."""
        core = ov.Core()
        model = core.read_model(f"{self._folder}/openvino_model.xml")
        targets = ops.parameter([-1, -1, 1], np.int64, name="targets")
        logprobs = ops.gather_elements(ops.log_softmax(model.get_results()[0].input_value(0), 2), targets, 2)
        scoring = ov.Model([ops.result(logprobs)], model.get_sinks(), [*model.get_parameters(), targets])
        return core.compile_model(scoring, "CPU", self._properties).create_infer_request()

    def _logprobs(self, padded: NDArray[np.int64]) -> NDArray[np.float32]:
        ids = padded[:, :-1]
        self._scoring.reset_state()
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "position_ids": np.indices(ids.shape)[1],
            "beam_idx": np.arange(len(ids), dtype=np.int32),
            "targets": padded[:, 1:, None],
        }
        return np.asarray(self._scoring.infer(inputs)[0][..., 0])
