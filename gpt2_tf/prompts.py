"""From what a caller gives as a text or a prompt to checked ids."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from gpt2_tf.encoder import Encoder
from gpt2_tf.errors import GPT2Error
from gpt2_tf.hparams import HParams
from gpt2_tf.options import Options, Request


def as_sequence(name: str, items: Any) -> Iterable[Any]:
    """One string or `Request` stands for a list of one."""
    if isinstance(items, str | Request):
        return [items]
    if not isinstance(items, Iterable) or isinstance(items, bytes | Mapping | Set):
        raise GPT2Error(f"{name} is {reprlib.repr(items)}; give a string, or a list of strings and id lists")
    return items


def checked_ids(ids: Any, hparams: HParams) -> list[int]:
    given = ids
    if hasattr(ids, "__array__"):
        ids = np.asarray(ids).tolist()
    if not isinstance(ids, list | tuple | range) or not all(
        isinstance(token, int | np.integer) and not isinstance(token, bool) for token in ids
    ):
        shown = " ".join(reprlib.repr(given).split())
        raise GPT2Error(f"{shown} is not a text; give each one as a string or as a list of ids, as in [[464, 1893]]")
    hparams.check_ids(ids)
    return [int(token) for token in ids]


def ids_of(text: Any, encoder: Encoder, hparams: HParams, allow_special: bool) -> list[int]:
    return encoder.encode(text, allow_special=allow_special) if isinstance(text, str) else checked_ids(text, hparams)


def start_token(encoder: Encoder) -> int:
    if encoder.end_of_text is None:
        raise GPT2Error("this vocabulary has no <|endoftext|> to start from; give some text to start from instead")
    return encoder.end_of_text


def prompt_ids(prompt: Any, options: Options, encoder: Encoder, hparams: HParams) -> list[int]:
    """The ids that generation starts from: at least one, and at most the window."""
    ids = ids_of(prompt, encoder, hparams, options.allow_special) or [start_token(encoder)]
    if len(ids) > hparams.n_ctx and not options.truncate_prompt:
        raise GPT2Error(
            f"the prompt has {len(ids):,} tokens, but the window holds {hparams.n_ctx:,}; "
            "shorten it, or set truncate_prompt to keep its end"
        )
    return ids[-hparams.n_ctx :]
