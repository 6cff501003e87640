"""The saved object and its signatures. Their names, inputs and outputs are what clients depend on."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from gpt2_tf.encoder import Encoder
from gpt2_tf.model import Model
from gpt2_tf.options import RANGES, Options, Range
from gpt2_tf.sampling import Sampling
from gpt2_tf.serving import arrays, checks, passes
from gpt2_tf.serving.decoding import Decoder
from gpt2_tf.serving.transcripts import Transcripts
from gpt2_tf.serving.vocabulary import Vocabulary
from gpt2_tf.stages import graph

Tensors = dict[str, tf.Tensor]

_TEXT, _IDS = {"text": tf.string}, {"ids": tf.int32, "length": tf.int32}
_ROW_OPTIONS = ("max_new_tokens", "temperature", "top_k", "top_p", "repetition_penalty", "seed")
_LARGEST_EXPONENT = 88.0  # the last whole one that float32 holds


def _option_type(name: str) -> tf.DType:
    return tf.int64 if name == "seed" else tf.int32 if RANGES[name].whole else tf.float32


INPUTS = {
    "serving_default": {"prompt": tf.string},
    "generate": {"prompt": tf.string, **{name: _option_type(name) for name in _ROW_OPTIONS}, "stop": tf.string},
    "score": _TEXT,
    "next_token": _IDS,
    "encode": _TEXT,
    "decode": _IDS,
}


class Servable(tf.Module):
    """Has a method for each of `INPUTS`. `defaults` are the options of `serving_default`."""

    def __init__(self, model: Model, encoder: Encoder, jit: bool, defaults: Options) -> None:
        super().__init__(name="gpt2")
        self.model, self.vocabulary = model, Vocabulary(encoder)
        self._jit, self._defaults, self._window = jit, defaults, model.hparams.n_ctx

    def signature_functions(self) -> dict[str, Any]:
        return {name: _signature(getattr(self, name), inputs) for name, inputs in INPUTS.items()}

    def serving_default(self, prompt: tf.Tensor) -> Tensors:
        # The bare op, because tf.random.uniform would bake in a seed that the exporting process had set.
        seeds = tf.raw_ops.RandomUniformInt(
            shape=tf.shape(prompt), minval=tf.constant(0, tf.int64), maxval=tf.constant(2**53, tf.int64)
        )
        stops = tf.tile(tf.constant(self._defaults.stop, tf.string)[None], [tf.size(prompt), 1])
        outputs = self._complete(prompt, self._defaults, {"seed": seeds}, stops, tf.zeros_like(prompt))
        return {name: outputs[name] for name in ("text", "finish_reason", "error")}

    def generate(self, prompt: tf.Tensor, stop: tf.Tensor, **options: tf.Tensor) -> Tensors:
        stop, stop_error = checks.stops(stop)
        error = checks.first(*(checks.in_range(name, options[name], RANGES[name]) for name in options), stop_error)
        return self._complete(prompt, Options(), options, stop[:, None], error)

    def score(self, text: tf.Tensor) -> Tensors:
        text, error = checks.texts("text", text)
        flat, lengths = self.vocabulary.encode(text)
        limit = self._window + 1
        too_long = checks.where(lengths > limit, "the text has ", lengths, f" tokens; score at most {limit:,} a row")
        error = checks.first(error, too_long)
        kept = tf.where(checks.good(error), lengths, 0)
        scored = tf.maximum(kept - 1, 0)
        logprobs = passes.logprobs(self.model, arrays.padded(flat, lengths, 0, kept), scored, self._jit)
        logprobs, finite = _only_finite(logprobs)
        scored = tf.where(finite, scored, 0)
        exponent = -tf.reduce_sum(logprobs, axis=1) / tf.cast(tf.maximum(scored, 1), tf.float32)
        perplexity = tf.where(scored > 0, tf.exp(tf.minimum(exponent, _LARGEST_EXPONENT)), 0.0)
        error = checks.first(error, checks.finite(finite))
        return {"logprobs": logprobs, "length": scored, "perplexity": perplexity, "error": error}

    def next_token(self, ids: tf.Tensor, length: tf.Tensor) -> Tensors:
        error = checks.ids(ids, length, Range(1, self._window, whole=True), self.model.hparams.n_vocab)
        logits = passes.last_logits(self.model, ids, tf.where(checks.good(error), length, 0), self._jit)
        logits, finite = _only_finite(logits)
        return {"logits": logits, "error": checks.first(error, checks.finite(finite))}

    def encode(self, text: tf.Tensor) -> Tensors:
        text, error = checks.texts("text", text)
        flat, lengths = self.vocabulary.encode(text)
        return {"ids": arrays.padded(flat, lengths, 0, lengths), "length": lengths, "error": error}

    def decode(self, ids: tf.Tensor, length: tf.Tensor) -> Tensors:
        error = checks.ids(ids, length, Range(0, checks.MAX_TEXT_BYTES, whole=True), self.vocabulary.size)
        length = tf.where(checks.good(error), length, 0)
        return {"text": self.vocabulary.decode(ids[:, : arrays.largest(length)], length), "error": error}

    def _complete(
        self, prompt: tf.Tensor, fixed: Options, given: Tensors, stops: tf.Tensor, error: tf.Tensor
    ) -> Tensors:
        """Generates for the rows with no `error`. Options that are not `given` for each row are `fixed`."""

        def option(name: str) -> tf.Tensor:
            if name in given:
                return given[name]
            return tf.fill(tf.shape(prompt), tf.constant(getattr(fixed, name), _option_type(name)))

        ids, lengths, error = self._prompt_ids(prompt, fixed, error)
        rows = Decoder(self.model, self.vocabulary, self._jit).generate(
            ids,
            lengths,
            tf.where(checks.good(error), option("max_new_tokens"), 0),
            Sampling._make(map(option, Sampling._fields)),
            option("seed"),
            Transcripts.begin(self.vocabulary, stops, fixed.ignore_eos),
        )
        error = checks.first(error, checks.finite(rows.finite))
        good = checks.good(error)
        text, stopped = rows.transcripts.close()
        made = tf.where(good, rows.length - lengths, 0)
        return {
            "text": tf.where(good, text, ""),
            "ids": rows.new_ids(made),
            "length": made,
            "finish_reason": tf.where(good, tf.where(stopped, "stop", "length"), ""),
            "error": error,
        }

    def _prompt_ids(
        self, prompt: tf.Tensor, options: Options, error: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """`prompts.prompt_ids` for each row: padded ids, their lengths, and `error` with the prompts' own added."""
        prompt, too_large = checks.texts("prompt", prompt)
        error = checks.first(error, too_large)
        flat, lengths = self.vocabulary.encode(tf.where(checks.good(error), prompt, ""), options.allow_special)
        empty, start = tf.equal(lengths, 0), self.vocabulary.end_of_text
        if start is None:
            remedy = "this vocabulary has no <|endoftext|> to start from; give some text"
            error = checks.first(error, checks.where(empty, f"the prompt is empty, and {remedy}"))
        if not options.truncate_prompt:
            remedy = f" tokens, but the window holds {self._window:,}; shorten it"
            error = checks.first(error, checks.where(lengths > self._window, "the prompt has ", lengths, remedy))
        kept = tf.where(checks.good(error), tf.minimum(lengths, self._window), 0)
        ids = arrays.padded(flat, lengths, lengths - kept, kept)
        kept = tf.maximum(kept, 1)
        ids = tf.pad(ids, [[0, 0], [0, arrays.largest(kept) - tf.shape(ids)[1]]])
        return tf.where(empty[:, None] & tf.sequence_mask(kept), start or 0, ids), kept, error


def _only_finite(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`values` [rows, any] with zeros for each row that is not wholly finite, and which rows are."""
    finite = tf.reduce_all(tf.math.is_finite(values), axis=1)
    return tf.where(finite[:, None], values, 0.0), finite


def _signature(method: Callable[..., Tensors], types: dict[str, tf.DType]) -> Any:
    """`method` as a graph. A request that is refused as a whole runs with no rows, and each row gets the reason."""

    def run(inputs: Tensors) -> Tensors:
        inputs = {name: inputs[name] for name in types}
        rows, refusal = tf.shape(next(iter(inputs.values())))[0], checks.request(inputs)
        accepted = checks.good(refusal)
        outputs = method(**{name: values[: tf.where(accepted, rows, 0)] for name, values in inputs.items()})

        def refused(name: str) -> tf.Tensor:
            blank = tf.zeros([rows, 0][: outputs[name].shape.rank], outputs[name].dtype)
            return tf.fill([rows], refusal) if name == "error" else blank

        return dict(tf.cond(accepted, lambda: outputs, lambda: {name: refused(name) for name in outputs}))

    specs = {name: tf.TensorSpec([None] * (1 + (name == "ids")), dtype, name) for name, dtype in types.items()}
    return graph(run, specs)
