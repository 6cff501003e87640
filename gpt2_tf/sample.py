"""The original's sampling functions, under their own names."""

from typing import Any

import numpy as np
import tensorflow as tf

from gpt2_tf import sampling
from gpt2_tf.engine import loop
from gpt2_tf.engine.jobs import Sample
from gpt2_tf.errors import GPT2Error
from gpt2_tf.model import Model
from gpt2_tf.options import RANGES, Options
from gpt2_tf.prompts import checked_ids

DROPPED = -1e10


def _per_row(name: str, value: Any, logits: tf.Tensor) -> tf.Tensor:
    checked = value if tf.is_tensor(value) else RANGES[name].checked(name, value)
    return tf.broadcast_to(checked, tf.shape(logits)[:1])


def top_k_logits(logits: Any, k: int | tf.Tensor) -> tf.Tensor:
    """`logits` [batch, vocabulary] with all but the `k` highest, and their ties, set to -1e10. 0 keeps all."""
    logits = tf.cast(logits, tf.float32)
    k = _per_row("top_k", k, logits)
    floor = tf.where(k > 0, sampling.top_k_floor(logits, k), -np.inf)
    return tf.where(logits < floor[:, None], DROPPED, logits)


def top_p_logits(logits: Any, p: float | tf.Tensor) -> tf.Tensor:
    """`logits` [batch, vocabulary] with only the likeliest tokens that total at most `p` left; the rest are -1e10."""
    logits = tf.cast(logits, tf.float32)
    p = _per_row("top_p", p, logits)
    no_floor = tf.fill(tf.shape(p), -np.inf)
    floor = tf.where(p < 1, sampling.top_p_floor(logits, no_floor, tf.ones_like(p), p), no_floor)
    return tf.where(logits < floor[:, None], DROPPED, logits)


def sample_sequence(
    *,
    model: Model,
    length: int,
    start_token: int | None = None,
    batch_size: int | None = None,
    context: Any = None,
    temperature: float = 1,
    top_k: int = 0,
    top_p: float = 1,
    seed: int | None = None,
) -> tf.Tensor:
    """Each row of `context`, or `start_token`, followed by `length` new tokens. Row i uses `seed + i`."""
    if not tf.executing_eagerly():
        raise GPT2Error("sample_sequence cannot be traced; call it outside tf.function, or export the model")
    if (start_token is None) == (context is None):
        raise GPT2Error("sample_sequence needs exactly one of start_token and context; give one of them")
    if batch_size is not None:
        RANGES["n"].checked("batch_size", batch_size)
    given = [[start_token]] * (batch_size or 1) if context is None else context
    rows = [checked_ids(row, model.hparams) for row in given]
    lengths, window = sorted({len(row) for row in rows}), model.hparams.n_ctx
    if len(lengths) != 1 or not 1 <= lengths[0] <= window:
        raise GPT2Error(f"context has rows of lengths {lengths}; give rows of one length, from 1 to {window}")
    if batch_size not in (None, len(rows)):
        raise GPT2Error(f"batch_size is {batch_size}, but context has {len(rows)} rows; make them equal")
    length = RANGES["max_new_tokens"].checked("length", length)
    options = Options(length, n=len(rows)).updated(
        {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": seed}
    )
    options.check_together(lengths[0], window)
    jobs = [Sample(row, options, number, window, transcript=None) for number, row in enumerate(rows)]
    for _ in loop.run(model, jobs):
        pass
    return tf.constant([job.row.ids for job in jobs], tf.int32)
