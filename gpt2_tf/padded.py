"""Rectangular batches with `past` and a mask: the layout of `Model.__call__`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from gpt2_tf.errors import GPT2Error
from gpt2_tf.hparams import HParams
from t2t_attention import common_attention


def past_shape(*, hparams: HParams, batch_size: int | None = None, sequence: int | None = None) -> list[int | None]:
    return [batch_size, hparams.n_layer, 2, hparams.n_head, sequence, hparams.n_embd // hparams.n_head]


class PaddedBatch:
    """Embeds `tokens` [batch, new] and attends for them, collecting `present` and, if asked, the weights."""

    def __init__(
        self,
        hparams: HParams,
        embed: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
        tokens: tf.Tensor,
        past: tf.Tensor,
        real: tf.Tensor,
        with_weights: bool,
    ) -> None:
        self._shape, self._heads, self._with_weights = tf.shape(tokens), hparams.n_head, with_weights
        self._past = tf.unstack(past, axis=1)
        self.present: list[tf.Tensor] = []
        self.weights: list[tf.Tensor] = []

        old = tf.shape(past)[4]
        is_real = real[:, old:]
        positions = tf.cumsum(tf.cast(real, tf.int32), axis=1, exclusive=True)[:, old:]
        in_range = (tokens >= 0) & (tokens < hparams.n_vocab) & (positions < hparams.n_ctx)
        x = embed(tf.where(in_range, tokens, 0), tf.where(in_range, positions, 0))
        # A traced call cannot raise under XLA, so a bad index gives NaN instead of a plausible answer.
        x = tf.where(is_real[..., None], tf.where(in_range[..., None], x, np.nan), 0.0)
        self.embeddings = tf.reshape(x, [-1, hparams.n_embd])

        # The mask rides along as one more channel, so that a real token with an all-zero embedding stays real.
        marked = tf.concat([x, tf.cast(is_real, x.dtype)[..., None]], axis=-1)
        padding = tf.concat([~real[:, :old], common_attention.embedding_to_padding(marked)], axis=1)
        causal = common_attention.attention_bias_lower_triangle(self._shape[1])
        causal = tf.pad(causal, [[0, 0], [0, 0], [0, 0], [old, 0]])
        self._bias = causal + common_attention.attention_bias_ignore_padding(padding)  # [batch, 1, queries, keys]

    def rows(self, x: tf.Tensor) -> tf.Tensor:
        """[batch * new, channels] -> [batch, new, channels]."""
        return tf.reshape(x, [self._shape[0], self._shape[1], tf.shape(x)[1]])

    def attend(self, layer: int, q: tf.Tensor, k: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
        by_head, k, v = (common_attention.split_heads(self.rows(x), self._heads) for x in (q, k, v))
        self.present.append(tf.stack([k, v], axis=1))  # [batch, 2, heads, new, head width]
        k, v = tf.unstack(tf.concat([self._past[layer], self.present[-1]], axis=3), num=2, axis=1)
        if self._with_weights:
            self.weights.append(common_attention.attention_weights(by_head, k, self._bias))
        context = common_attention.dot_product_attention(by_head, k, v, self._bias)
        return tf.reshape(common_attention.combine_heads(context), tf.shape(q))


def checked_inputs(hparams: HParams, X: Any, past: Any, mask: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Ids, past and a boolean mask as tensors. Shapes are always checked, and values unless they are being traced."""
    tokens = _tensor("X", X)
    if not tokens.dtype.is_integer:
        raise GPT2Error(f"X holds {tokens.dtype.name} values; give integer token ids")
    _check_shape("X", tokens, [None, None], "[batch, new]")
    tokens = tf.ensure_shape(tokens, [None, None])
    batch, new = tf.unstack(tf.shape(tokens))
    if past is None:
        past = tf.zeros(past_shape(hparams=hparams, batch_size=batch, sequence=0))
    past = tf.cast(_tensor("past", past), tf.float32)
    expected = past_shape(hparams=hparams, batch_size=tokens.shape[0])
    _check_shape("past", past, expected, str(expected))
    past = tf.ensure_shape(past, expected)
    if mask is None:
        mask = tf.ones([batch, tf.shape(past)[4] + new], tf.bool)
    mask = _tensor("attention_mask", mask)
    total = None if None in (past.shape[4], tokens.shape[1]) else past.shape[4] + tokens.shape[1]
    _check_shape("attention_mask", mask, [tokens.shape[0], total], f"[batch, past + new] = {[tokens.shape[0], total]}")
    if tf.executing_eagerly():
        _check_values(hparams, tokens.numpy(), mask.numpy())
    return tf.saturate_cast(tokens, tf.int32), past, tf.cast(mask, tf.bool)


def with_static_shapes(hparams: HParams, tokens: tf.Tensor, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Gives a caller's trace back the sizes that the shared graph does not know."""
    batch, new = tokens.shape
    outputs["logits"].set_shape([batch, new, hparams.n_vocab])
    outputs["present"].set_shape(past_shape(hparams=hparams, batch_size=batch, sequence=new))
    return outputs


def _tensor(name: str, value: Any) -> tf.Tensor:
    try:
        return tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise GPT2Error(f"{name} is not a rectangular array of numbers; pad its rows to one length") from error


def _check_shape(name: str, tensor: tf.Tensor, shape: list[int | None], wanted: str) -> None:
    if not tensor.shape.is_compatible_with(shape):
        raise GPT2Error(f"{name} has shape {tensor.shape}; give it the shape {wanted}")


def _check_values(hparams: HParams, tokens: Any, mask: Any) -> None:
    if not np.isin(mask, (0, 1)).all():
        raise GPT2Error("attention_mask holds values other than 0 and 1; use 1 for real tokens and 0 for pads")
    real = mask.astype(bool)
    hparams.check_ids(tokens[real[:, real.shape[1] - tokens.shape[1] :]].tolist())
    if (longest := real.sum(axis=1).max(initial=0)) > hparams.n_ctx:
        raise GPT2Error(f"a row has {longest} tokens with its past, but the window holds {hparams.n_ctx}; shorten it")
