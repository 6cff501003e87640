"""GPT-2 as a model of lm-evaluation-harness. Run this module to get the `lm-eval` command with `--model gpt2-tf`."""

import math
import os
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import lm_eval.models  # noqa: F401  The harness lists its own models only if none is registered before them.
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from tqdm import tqdm

import gpt2_tf
from gpt2_tf import GPT2Error, Request, Score
from gpt2_tf.prompts import start_token

Result = TypeVar("Result")

MAX_GEN_TOKS = 256  # the harness's default


def _or_raise(result: Result | GPT2Error) -> Result:
    if isinstance(result, GPT2Error):
        raise result
    return result


@register_model("gpt2-tf")
class GPT2LM(TemplateLM):
    """Cuts and encodes requests as the harness's `hf` model does, so that the figures compare.

    `model` is a loaded `GPT2` or what `GPT2.load` takes. The harness always passes `batch_size` and `device`, as 1
    and "cuda:0" unless told otherwise. They are not used: requests are packed, and run where TensorFlow runs.
    """

    def __init__(
        self,
        model: "gpt2_tf.GPT2 | str | os.PathLike[str]" = "124M",
        *,
        precision: str = "float32",
        models_dir: str | os.PathLike[str] | None = None,
        batch_size: object = None,
        max_batch_size: object = None,
        device: object = None,
        **unknown: object,
    ) -> None:
        super().__init__()
        if unknown:
            raise GPT2Error(f"{next(iter(unknown))!r} is not a model argument; use model, precision or models_dir")
        if not isinstance(model, gpt2_tf.GPT2):
            model = gpt2_tf.GPT2.load(model, precision=precision, models_dir=models_dir)
        self.gpt2, self.max_length = model, model.hparams.n_ctx

    @property
    def eot_token_id(self) -> int:
        return start_token(self.gpt2.encoder)

    def tok_encode(self, string: str, add_special_tokens: bool | None = None, **_: Any) -> list[int]:
        return self.gpt2.encoder.encode(string, allow_special=True)

    def _loglikelihood_tokens(
        self, requests: list[tuple[tuple[str, str], list[int], list[int]]], disable_tqdm: bool = False
    ) -> list[tuple[float, bool]]:
        # The harness leaves no ids for a context of whitespace, or for a continuation that merges into its context.
        pairs = [(before or [self.eot_token_id], ids or self.tok_encode(text)) for (_, text), before, ids in requests]
        scores = tqdm(self._scores(pairs), "Scoring", len(pairs), disable=disable_tqdm)
        answers = ((math.fsum(score.logprobs), all(score.is_greedy)) for score in scores)
        return self._cached("loglikelihood", [args for args, _, _ in requests], answers)

    def loglikelihood_rolling(self, requests: list[Instance], disable_tqdm: bool = False) -> list[float]:
        texts = [
            [
                make_disjoint_window(window)
                for window in get_rolling_token_windows(
                    self.tok_encode(request.args[0]), self.prefix_token_id, self.max_length, context_len=1
                )
            ]
            for request in requests
        ]
        pairs = [pair for windows in texts for pair in windows]
        scores = iter(tqdm(self._scores(pairs), "Scoring windows", len(pairs), disable=disable_tqdm))
        answers = (math.fsum(math.fsum(next(scores).logprobs) for _ in windows) for windows in texts)
        return self._cached("loglikelihood_rolling", [request.args for request in requests], answers)

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        prompts = [self._prompt(*request.args) for request in requests]
        done = tqdm(self.gpt2.generate_each(prompts), "Generating", len(prompts), disable=disable_tqdm)
        answers = (_or_raise(completion).text for _, completion in done)
        return self._cached("generate_until", [request.args for request in requests], answers)

    def _scores(self, pairs: list[tuple[list[int], list[int]]]) -> Iterator[Score]:
        # At this stride a continuation that fits the window is scored in one pass, after as much context as fits.
        contexts, texts = [context for context, _ in pairs], [text for _, text in pairs]
        return map(_or_raise, self.gpt2.score_each(texts, contexts, stride=self.max_length))

    def _prompt(self, context: str, gen_kwargs: dict[str, Any]) -> Request:
        options = dict(normalize_gen_kwargs(gen_kwargs, min(MAX_GEN_TOKS, self.max_length // 2)))
        new_tokens = options.pop("max_gen_toks")
        if new_tokens >= self.max_length:
            raise GPT2Error(
                f"max_gen_toks is {new_tokens:,}, which leaves the context no room in a window of {self.max_length:,}; "
                "lower it with --gen_kwargs"
            )
        if "n" in options:
            raise GPT2Error(f"n is {options['n']!r}, but a request has one answer; set the task's repeats instead")
        if not options.pop("do_sample"):
            options["temperature"] = 0
        options["stop"] = [stop for stop in options.pop("until") if stop]
        # The harness seeds `random`, so a run can be repeated while a task's repeats still differ.
        options.setdefault("seed", random.getrandbits(53))
        ids = self.tok_encode(context)[new_tokens - self.max_length :]
        return Request(ids, max_new_tokens=new_tokens, **options)

    def _cached(self, kind: str, arguments: list[Any], answers: Iterable[Result]) -> list[Result]:
        """Hands each answer to `--use_cache` as it comes, so that an interrupted run can go on."""
        results = []
        for args, answer in zip(arguments, answers, strict=True):
            self.cache_hook.add_partial(kind, args, answer)
            results.append(answer)
        return results


if __name__ == "__main__":
    try:
        cli_evaluate()
    except GPT2Error as error:
        print(f"gpt2-tf: {error}", file=sys.stderr)
        sys.exit(2)
