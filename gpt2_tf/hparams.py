"""The five numbers that size a GPT-2, and the variables that they imply."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Self

from gpt2_tf.errors import GPT2Error


@dataclasses.dataclass
class HParams:
    n_vocab: int = 0
    n_ctx: int = 1024
    n_embd: int = 768
    n_head: int = 12
    n_layer: int = 12

    def override_from_dict(self, values: Mapping[str, int]) -> Self:
        """Sets the named fields in place, as the original's `HParams` does."""
        known = self.values()
        for name, value in values.items():
            if name not in known:
                raise GPT2Error(f"{name!r} is not a hyperparameter; use one of {', '.join(known)}")
            setattr(self, name, value)
        return self

    def values(self) -> dict[str, int]:
        return dataclasses.asdict(self)

    def check(self) -> None:
        """Raises unless a model of this size can be built."""
        for name, value in self.values().items():
            if type(value) is not int or value < 1:
                raise GPT2Error(f"{name} is {value!r}; set it to a whole number of at least 1")
        if self.n_embd % self.n_head:
            raise GPT2Error(f"n_head is {self.n_head}; set it to a divisor of n_embd, {self.n_embd}")

    def check_ids(self, ids: Iterable[int]) -> None:
        """Raises at an id outside the vocabulary, which XLA would clamp silently."""
        for token in ids:
            if not 0 <= token < self.n_vocab:
                raise GPT2Error(f"token id {token} is outside the vocabulary; use ids from 0 to {self.n_vocab - 1}")


def default_hparams() -> HParams:
    """124M's sizes. As in the original, `n_vocab` is 0 until you set it."""
    return HParams()


def variable_shapes(hparams: HParams) -> dict[str, tuple[int, ...]]:
    """Every variable's name and shape, as OpenAI's checkpoints store it."""
    width = hparams.n_embd
    shapes: dict[str, tuple[int, ...]] = {"model/wte": (hparams.n_vocab, width), "model/wpe": (hparams.n_ctx, width)}
    dense = {"attn/c_attn": (1, 3), "attn/c_proj": (1, 1), "mlp/c_fc": (1, 4), "mlp/c_proj": (4, 1)}
    for layer in range(hparams.n_layer):
        for name in ("ln_1/g", "ln_1/b", "ln_2/g", "ln_2/b"):
            shapes[f"model/h{layer}/{name}"] = (width,)
        for name, (widths_in, widths_out) in dense.items():
            shapes[f"model/h{layer}/{name}/w"] = (1, widths_in * width, widths_out * width)
            shapes[f"model/h{layer}/{name}/b"] = (widths_out * width,)
    return shapes | {"model/ln_f/g": (width,), "model/ln_f/b": (width,)}
