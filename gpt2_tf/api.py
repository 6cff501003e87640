"""`GPT2`: a loaded model and what you can do with it."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, cast

from gpt2_tf import checkpoint, generation
from gpt2_tf.encoder import Encoder
from gpt2_tf.engine.jobs import Completion
from gpt2_tf.errors import GPT2Error
from gpt2_tf.model import Model
from gpt2_tf.options import Options, Request, checked_precision
from gpt2_tf.prompts import as_sequence
from gpt2_tf.scoring.result import Score
from gpt2_tf.scoring.scorer import Scorer

Text = str | Sequence[int]
Prompt = Text | Request


def _raise_first_error(name: str, items: Sequence[object]) -> None:
    for number, item in enumerate(items):
        if isinstance(item, GPT2Error):
            raise GPT2Error(f"{name}[{number}]: {item}") if len(items) > 1 else item


def _with_contexts(texts: Any, contexts: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs each text with its context; one string is the context of them all."""
    texts = as_sequence("texts", texts)
    if contexts is None or isinstance(contexts, str):
        return zip(texts, itertools.repeat(contexts))
    texts, contexts = list(texts), list(as_sequence("contexts", contexts))
    if len(texts) != len(contexts):
        raise GPT2Error(f"there are {len(texts)} texts and {len(contexts)} contexts; give one context for each text")
    return zip(texts, contexts, strict=True)


class GPT2:
    """A model with its encoder. Any number of threads may use one at the same time."""

    def __init__(self, model: Model, encoder: Encoder) -> None:
        self.model, self.encoder, self.hparams = model, encoder, model.hparams

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = "124M",
        *,
        precision: str = "float32",
        models_dir: str | os.PathLike[str] | None = None,
        drafts: bool = True,
    ) -> Self:
        """Opens a size, a folder, a checkpoint prefix or a Hub id, and downloads it first if need be."""
        checked_precision(precision)  # before any download
        found = checkpoint.load(model, models_dir)
        return cls(Model(found.hparams, found.weights, precision, drafts), found.encoder)

    def generate(
        self, prompts: str | Request | Iterable[Prompt] = "", *, batch_size: int | None = None, **options: Any
    ) -> list[Completion]:
        """`n` completions of each prompt, in one flat list. A bad prompt raises before any work is done."""
        defaults = Options().updated(options)
        orders = [self._order_or_error(prompt, defaults) for prompt in as_sequence("prompts", prompts)]
        _raise_first_error("prompts", orders)
        return [cast(Completion, result) for _, result in generation.in_order(self.model, orders, batch_size)]

    def generate_each(
        self, prompts: Iterable[Prompt | GPT2Error | None], *, batch_size: int | None = None, **options: Any
    ) -> Iterator[tuple[int, Completion | GPT2Error]]:
        """Like `generate`, but lazy on both sides: yields (the prompt's index, a completion or its error), in order.

        A source that would block may give None instead, so that the running rows go on.
        """
        defaults = Options().updated(options)
        orders = (
            prompt if prompt is None or isinstance(prompt, GPT2Error) else self._order_or_error(prompt, defaults)
            for prompt in as_sequence("prompts", prompts)
        )
        return generation.in_order(self.model, orders, batch_size)

    def stream(self, prompt: Prompt = "", **options: Any) -> Iterator[str]:
        """One completion's text in pieces of whole characters, as they are made."""
        order = generation.Order(prompt, Options().updated(options), self.model, self.encoder)
        return generation.pieces(self.model, order)

    def score(
        self,
        texts: str | Iterable[Text],
        contexts: str | Iterable[Text | None] | None = None,
        stride: int | None = None,
        bos: bool = False,
        *,
        allow_special: bool = False,
    ) -> list[Score]:
        """The log-probability of every token that has something before it. A bad text raises before any work."""
        scorer = Scorer(self.model, self.encoder, stride, bos, allow_special)
        encoded = list(itertools.starmap(scorer.encode, _with_contexts(texts, contexts)))
        _raise_first_error("texts", encoded)
        return cast(list[Score], list(scorer.scores(encoded)))

    def score_each(
        self,
        texts: str | Iterable[Text],
        contexts: str | Iterable[Text | None] | None = None,
        stride: int | None = None,
        bos: bool = False,
        *,
        allow_special: bool = False,
    ) -> Iterator[Score | GPT2Error]:
        """Like `score`, but lazy: yields each text's score or its error, in order."""
        scorer = Scorer(self.model, self.encoder, stride, bos, allow_special)
        return scorer.scores(itertools.starmap(scorer.encode, _with_contexts(texts, contexts)))

    def export(self, base_dir: str | os.PathLike[str], xla: bool = False, **options: Any) -> Path:
        """Writes the next SavedModel version under `base_dir` and returns its folder. `options` fix serving_default."""
        from gpt2_tf.serving.export import export

        return export(self.model, self.encoder, base_dir, xla, options)

    def _order_or_error(self, prompt: Any, defaults: Options) -> generation.Order | GPT2Error:
        try:
            return generation.Order(prompt, defaults, self.model, self.encoder)
        except GPT2Error as error:
            return error
