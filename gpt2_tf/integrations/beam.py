"""Model handlers for Apache Beam's `RunInference`. Only the workers import TensorFlow."""

import os
import reprlib
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from apache_beam.ml.inference.base import ModelHandler, PredictionResult

import gpt2_tf
from gpt2_tf import GPT2Error, Request
from gpt2_tf.options import BATCH_SIZES, Options, checked_switch

if TYPE_CHECKING:
    from gpt2_tf import GPT2, Completion, Score

StrPath = str | os.PathLike[str]

# Beam shares a model among the threads of one transform. This shares it among a process's transforms too.
_loaded: "weakref.WeakValueDictionary[tuple[object, ...], GPT2]" = weakref.WeakValueDictionary()
_loading = threading.Lock()


class _Handler(ModelHandler[Any, PredictionResult, Any]):
    """Gives one `PredictionResult` for each row, whose `inference` is the row's result or its `GPT2Error`."""

    def __init__(self, model: StrPath, precision: str, models_dir: StrPath | None, batch_size: int) -> None:
        super().__init__()
        self._model, self._precision, self._models_dir = model, precision, models_dir
        self._batch_size: int = BATCH_SIZES.checked("batch_size", batch_size)

    def load_model(self) -> "GPT2":
        key = (self._model, self._precision, self._models_dir)
        with _loading:
            if (gpt2 := _loaded.get(key)) is None:
                gpt2 = gpt2_tf.GPT2.load(self._model, precision=self._precision, models_dir=self._models_dir)
                _loaded[key] = gpt2
            return gpt2

    def batch_elements_kwargs(self) -> Mapping[str, Any]:
        # Left to itself Beam starts from one row and sizes batches by the clock, which compiling misleads.
        return {"min_batch_size": self._batch_size, "max_batch_size": self._batch_size}

    def validate_inference_args(self, inference_args: dict[str, Any] | None) -> None:
        if inference_args:
            raise GPT2Error(f"inference_args is {reprlib.repr(inference_args)}; give options to the handler instead")

    def update_model_path(self, model_path: str | None = None) -> None:
        self._model = model_path or self._model

    def run_inference(
        self, batch: Sequence[Any], model: "GPT2", inference_args: dict[str, Any] | None = None
    ) -> list[PredictionResult]:
        parsed = [self._parsed_or_error(row) for row in batch]
        results = iter(self._run(model, [row for row in parsed if not isinstance(row, GPT2Error)]))
        inferences = [item if isinstance(item, GPT2Error) else next(results) for item in parsed]
        return [PredictionResult._make((*pair, os.fspath(self._model))) for pair in zip(batch, inferences, strict=True)]

    def _parsed_or_error(self, row: Any) -> Any:
        try:
            return row if isinstance(row, GPT2Error) else self._parse(row)
        except GPT2Error as error:
            return error

    def _parse(self, row: Any) -> Any:
        raise NotImplementedError

    def _run(self, gpt2: "GPT2", rows: list[Any]) -> Iterable[Any]:
        raise NotImplementedError


class GenerationHandler(_Handler):
    """A row is a prompt, a `Request`, or {"prompt": ..., option: ...}. Its result is a list of `n` completions."""

    def __init__(
        self,
        model: StrPath = "124M",
        *,
        precision: str = "float32",
        models_dir: StrPath | None = None,
        batch_size: int = 64,
        **options: Any,
    ) -> None:
        super().__init__(model, precision, models_dir, batch_size)
        Options().updated(options)  # so that a mistake raises before the job is submitted
        self._options = options

    def _parse(self, row: Any) -> Request:
        if not isinstance(row, Mapping):
            return row if isinstance(row, Request) else Request(row)
        if "prompt" not in row:
            raise GPT2Error(f"the row has the fields {reprlib.repr(list(row))}; give it a 'prompt'")
        options = {str(name): value for name, value in row.items() if name != "prompt"}
        return Request(row["prompt"], **options)

    def _run(self, gpt2: "GPT2", rows: list[Request]) -> Iterable["list[Completion] | GPT2Error"]:
        completions: list[list[Completion]] = [[] for _ in rows]
        errors = {}
        for number, result in gpt2.generate_each(rows, batch_size=self._batch_size, **self._options):
            if isinstance(result, GPT2Error):
                errors[number] = result
            else:
                completions[number].append(result)
        return [errors.get(number, done) for number, done in enumerate(completions)]


class ScoringHandler(_Handler):
    """A row is a text, or {"text": ..., "context": ...}. Its result is a `Score`."""

    def __init__(
        self,
        model: StrPath = "124M",
        *,
        precision: str = "float32",
        models_dir: StrPath | None = None,
        batch_size: int = 64,
        stride: int | None = None,
        bos: bool = False,
        allow_special: bool = False,
    ) -> None:
        super().__init__(model, precision, models_dir, batch_size)
        self._stride, self._bos = stride, checked_switch("bos", bos)
        self._allow_special = checked_switch("allow_special", allow_special)

    def _parse(self, row: Any) -> tuple[Any, Any]:
        if not isinstance(row, Mapping):
            return row, None
        if set(row) - {"context"} != {"text"}:
            raise GPT2Error(f"the row has the fields {reprlib.repr(list(row))}; give 'text' and, if any, 'context'")
        return row["text"], row.get("context")

    def _run(self, gpt2: "GPT2", rows: list[tuple[Any, Any]]) -> Iterable["Score | GPT2Error"]:
        texts, contexts = [text for text, _ in rows], [context for _, context in rows]
        return gpt2.score_each(texts, contexts, self._stride, self._bos, allow_special=self._allow_special)
