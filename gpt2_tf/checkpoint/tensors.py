"""What both weight formats share: the sizes that shapes determine, and the checks on names, shapes and values."""

import abc
import math
import os
import re
from pathlib import Path

import numpy as np
import numpy.typing as npt

from gpt2_tf.checkpoint.files import GET_AGAIN, brief, fault
from gpt2_tf.errors import GPT2Error
from gpt2_tf.hparams import HParams, variable_shapes

Weights = dict[str, npt.NDArray[np.float32]]

_FLOATS = ("float32", "float16", "bfloat16")  # Each fits float32 exactly.
_LAYER = re.compile(r"model/h(\d{1,9})/")


class StoredTensors(abc.ABC):
    """The tensors of one checkpoint, under OpenAI's names and shapes. No value is read until it is asked for."""

    path: Path  # The file that lists them.
    shapes: dict[str, tuple[int, ...]]
    dtypes: dict[str, str]

    @abc.abstractmethod
    def read(self, name: str) -> npt.NDArray[np.generic]: ...

    def stored_name(self, name: str) -> str:
        """What the file calls this tensor."""
        return name

    def dimensions(self) -> dict[str, int]:
        """Every hyperparameter but `n_head`, which leaves no trace in the shapes."""
        layers = {int(found[1]) for name in self.shapes if (found := _LAYER.match(name))}
        if not layers and "model/wte" not in self.shapes:
            examples = brief([self.stored_name(name) for name in sorted(self.shapes)[:3]])
            raise fault(self.path, f"holds another architecture (tensors such as {examples}); choose a GPT-2 model")
        for name in ("model/wte", "model/wpe"):
            if len(shape := self._shape(name)) != 2 or 0 in shape:
                raise self._fault(name, f"of shape {list(shape)}, which is not a table of embeddings")
        (n_vocab, n_embd), (n_ctx, _) = self.shapes["model/wte"], self.shapes["model/wpe"]
        return {"n_vocab": n_vocab, "n_ctx": n_ctx, "n_embd": n_embd, "n_layer": len(layers) or 1}

    def check(self, hparams: HParams) -> None:
        """Raises unless these are the variables of `hparams`, with nothing beside them that changes the model."""
        expected = variable_shapes(hparams)
        for name, shape in expected.items():
            if self._shape(name) != shape:
                raise self._fault(name, f"of shape {list(self.shapes[name])}, where GPT-2 has {list(shape)}")
            if self.dtypes[name] not in _FLOATS:
                raise self._fault(name, f"of type {self.dtypes[name]}, not {' or '.join(_FLOATS)}")
        # An optimizer's slots are named after their variable, and its counters are scalars.
        slot_prefixes = tuple(f"{name}/" for name in expected)
        for name in sorted(self.shapes.keys() - expected.keys()):
            if name.startswith("model/") and self.shapes[name] and not name.startswith(slot_prefixes):
                raise self._fault(name, "that GPT-2 does not have")

    def read_weights(self, hparams: HParams) -> Weights:
        self.check(hparams)
        shapes = variable_shapes(hparams)
        needed, memory = 4 * sum(map(math.prod, shapes.values())), _memory_bytes()
        if needed > memory:
            sizes = f"needs {needed / 1e9:.1f} GB of memory, and this machine has {memory / 1e9:.1f} GB"
            raise fault(self.path, f"{sizes}; choose a smaller model")
        return {name: self.read_finite(name) for name in shapes}

    def read_finite(self, name: str) -> npt.NDArray[np.float32]:
        values = self.read(name).astype(np.float32, copy=False)
        if not np.isfinite([values.min(), values.max()]).all():  # A NaN spreads to both, and neither needs a copy.
            raise fault(
                self.path,
                f"has NaN or infinite values in {self.stored_name(name)}; "
                f"use a step from before the training diverged, or {GET_AGAIN}",
            )
        return values

    def _shape(self, name: str) -> tuple[int, ...]:
        if name not in self.shapes:
            raise fault(self.path, f"lacks the tensor {self.stored_name(name)}; use a checkpoint of a whole GPT-2")
        return self.shapes[name]

    def _fault(self, name: str, cause: str) -> GPT2Error:
        return fault(self.path, f"has a tensor {self.stored_name(name)} {cause}; use a checkpoint of a plain GPT-2")


def _memory_bytes() -> float:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
