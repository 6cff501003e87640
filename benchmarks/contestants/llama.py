"""llama.cpp, through the C interface in llama-cpp-python, whose own `Llama` class cannot batch."""

import concurrent.futures
from typing import Any

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from benchmarks.contestants.base import BaseRunner, Setup
from benchmarks.workloads import Job

PASS_TOKENS = 512

Entry = tuple[int, int, int, bool]  # sequence, position, token, whether its logits are wanted


def _sampler(job: Job, seed: int) -> Any:
    chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
    if job.top_k:
        llama.llama_sampler_chain_add(chain, llama.llama_sampler_init_top_k(job.top_k))
    if job.top_p < 1:
        llama.llama_sampler_chain_add(chain, llama.llama_sampler_init_top_p(job.top_p, 1))
    last = llama.llama_sampler_init_greedy() if job.greedy else llama.llama_sampler_init_dist(seed)
    llama.llama_sampler_chain_add(chain, last)
    return chain


def _logprob(logits: NDArray[np.float32], target: int) -> float:
    shifted = logits - logits.max()
    return float(shifted[target] - np.log(np.exp(shifted).sum()))


class Runner(BaseRunner):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        llama.llama_backend_init()
        path = setup.prepared(f"llama-{setup.precision}.gguf")
        self._model: Any = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self._model))
        self._batch = llama.llama_batch_init(PASS_TOKENS, 0, 1)
        self._contexts: dict[tuple[int, int], Any] = {}
        self._pool = concurrent.futures.ThreadPoolExecutor(setup.threads)

    def generate(self, job: Job) -> list[list[int]]:
        context = self._empty_context(len(job.rows), max(map(len, job.rows)) + job.new_tokens)
        samplers = [_sampler(job, job.seed + row) for row in range(len(job.rows))]
        new: list[list[int]] = [[] for _ in job.rows]
        entries = [
            (row, at, token, at == len(ids) - 1) for row, ids in enumerate(job.rows) for at, token in enumerate(ids)
        ]
        for _ in range(job.new_tokens):
            for first in range(0, len(entries), PASS_TOKENS):
                self._decode(context, part := entries[first : first + PASS_TOKENS])
                for index, (row, _, _, wanted) in enumerate(part):
                    if wanted:
                        new[row].append(llama.llama_sampler_sample(samplers[row], context, index))
            entries = [(row, len(job.rows[row]) + len(ids) - 1, ids[-1], True) for row, ids in enumerate(new)]
        for sampler in samplers:
            llama.llama_sampler_free(sampler)
        return new

    def score(self, rows: list[list[int]]) -> list[list[float]]:
        scores: list[list[float]] = [[] for _ in rows]
        for ids, logprobs in zip(rows, scores, strict=True):
            context = self._empty_context(1, len(ids))
            entries = [(0, at, token, True) for at, token in enumerate(ids[:-1])]
            for first in range(0, len(entries), PASS_TOKENS):
                self._decode(context, part := entries[first : first + PASS_TOKENS])
                logits = np.ctypeslib.as_array(llama.llama_get_logits(context), (len(part), self._vocabulary))
                logprobs += self._pool.map(_logprob, logits, ids[first + 1 :])
        return scores

    def _empty_context(self, sequences: int, length: int) -> Any:
        length = -(-length // 256) * 256  # as llama.cpp would round it
        if (sequences, length) not in self._contexts:
            settings = llama.llama_context_default_params()
            settings.n_ctx, settings.n_seq_max = sequences * length, sequences
            settings.n_batch = settings.n_ubatch = PASS_TOKENS
            settings.n_threads = settings.n_threads_batch = self._setup.threads
            settings.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if self._setup.precision == "float32":
                settings.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED  # slower with this cache
                settings.type_k = settings.type_v = llama.GGML_TYPE_F32
            self._contexts[sequences, length] = llama.llama_init_from_model(self._model, settings)
        context = self._contexts[sequences, length]
        llama.llama_memory_clear(llama.llama_get_memory(context), False)
        return context

    def _decode(self, context: Any, entries: list[Entry]) -> None:
        batch = self._batch
        batch.n_tokens = len(entries)
        for index, (sequence, position, token, wanted) in enumerate(entries):
            batch.token[index], batch.pos[index], batch.logits[index] = token, position, wanted
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence
        if status := llama.llama_decode(context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
