"""The options of generation, their ranges, and the one check of them."""

import dataclasses
import difflib
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from gpt2_tf.errors import GPT2Error

PRECISIONS = ("float32", "bfloat16", "int8")
MAX_STOPS = 256
MAX_STOP_CHARACTERS = 1024


class Range(NamedTuple):
    low: float
    high: float
    whole: bool = False
    above_low: bool = False  # `low` itself is refused
    hint: str = ""

    def __str__(self) -> str:
        low, high = (f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in (self.low, self.high))
        span = f"above {low} and at most {high}" if self.above_low else f"from {low} to {high}"
        return f"a {'whole ' * self.whole}number {span}" + (f" ({self.hint})" if self.hint else "")

    def checked(self, name: str, value: Any) -> Any:
        """`value` as a plain int or float. NaN fails both comparisons."""
        is_number = isinstance(value, numbers.Integral if self.whole else numbers.Real) and not isinstance(value, bool)
        if not (is_number and (value > self.low if self.above_low else value >= self.low) and value <= self.high):
            raise GPT2Error(f"{name} is {reprlib.repr(value)}; use {self}")
        return int(value) if self.whole else float(value)


_INT32_MAX = 2**31 - 1
RANGES = {
    "max_new_tokens": Range(0, _INT32_MAX, whole=True),
    "temperature": Range(0, 1e9, hint="0 is greedy"),
    "top_k": Range(0, _INT32_MAX, whole=True, hint="0 means off"),
    "top_p": Range(0, 1, above_low=True, hint="1 means off"),
    "min_p": Range(0, 1, hint="0 means off"),
    "repetition_penalty": Range(1e-9, 1e9, hint="1 means off"),
    "no_repeat_ngram_size": Range(0, _INT32_MAX, whole=True, hint="0 means off"),
    "seed": Range(0, 2**63 - 1, whole=True),
    "n": Range(1, 1_000_000, whole=True),
    "num_beams": Range(1, 64, whole=True),
}
BATCH_SIZES = Range(1, 4096, whole=True)


def checked_switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise GPT2Error(f"{name} is {reprlib.repr(value)}; use a boolean, true or false")
    return value


def checked_precision(value: Any) -> str:
    if not isinstance(value, str) or value not in PRECISIONS:
        raise GPT2Error(f"precision is {reprlib.repr(value)}; use one of {', '.join(PRECISIONS)}")
    return value


def _checked_stops(value: Any) -> tuple[str, ...]:
    stops = () if value is None else (value,) if isinstance(value, str) else value
    if not isinstance(stops, list | tuple | set | frozenset) or not all(isinstance(s, str) and s for s in stops):
        raise GPT2Error(f"stop is {reprlib.repr(value)}; use a string that is not empty, or a list of them")
    if len(stops) > MAX_STOPS or any(len(stop) > MAX_STOP_CHARACTERS for stop in stops):
        raise GPT2Error(f"stop is too large; use at most {MAX_STOPS} strings of {MAX_STOP_CHARACTERS:,} characters")
    return tuple(stops)


def _checked(name: str, value: Any) -> Any:
    if name not in OPTION_NAMES:
        close = difflib.get_close_matches(name, OPTION_NAMES, n=1)
        remedy = f"did you mean {close[0]}?" if close else f"use one of {', '.join(OPTION_NAMES)}"
        raise GPT2Error(f"{reprlib.repr(name)} is not an option; {remedy}")
    if name == "stop":
        return _checked_stops(value)
    if value is None and getattr(Options, name) is None:
        return None
    return RANGES[name].checked(name, value) if name in RANGES else checked_switch(name, value)


@dataclasses.dataclass(frozen=True)
class Options:
    """Checked options; make them with `updated`. docs/generating.md says what each means."""

    max_new_tokens: int | None = None  # half the window
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    seed: int | None = None  # a fresh one for each completion
    n: int = 1
    stop: tuple[str, ...] = ()
    ignore_eos: bool = False
    num_beams: int = 1
    truncate_prompt: bool = False
    allow_special: bool = False

    def updated(self, changes: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, **{name: _checked(name, value) for name, value in changes.items()})

    @property
    def penalises(self) -> bool:
        return self.repetition_penalty != 1 or self.no_repeat_ngram_size > 0

    def new_tokens(self, window: int) -> int:
        return window // 2 if self.max_new_tokens is None else self.max_new_tokens

    def check_together(self, prompt_length: int, window: int) -> None:
        """Raises at options that are each in range but do not go together."""
        if self.seed is not None:
            RANGES["seed"].checked("seed + n - 1", self.seed + self.n - 1)
        if self.num_beams == 1:
            return
        beams = f"num_beams is {self.num_beams}"
        for name in ("temperature", "top_k", "top_p", "min_p", "stop"):
            if (value := getattr(self, name)) not in (getattr(Options, name), 0):
                raise GPT2Error(
                    f"{beams} and {name} is {reprlib.repr(value)}; beam search takes no {name}, so drop one"
                )
        if self.n > self.num_beams:
            raise GPT2Error(f"{beams} and n is {self.n}; ask for no more results than beams")
        if self.new_tokens(window) > (room := window + 1 - prompt_length):
            raise GPT2Error(
                f"{beams} and max_new_tokens is {self.new_tokens(window)}, but beam search cannot go past the window; "
                f"use at most {room}"
            )


OPTION_NAMES = tuple(field.name for field in dataclasses.fields(Options))


class Request:
    """A prompt, as text or ids, with options that override the call's."""

    def __init__(self, /, prompt: str | Sequence[int], **options: Any) -> None:
        self.prompt = prompt
        self.options = {name: _checked(name, value) for name, value in options.items()}

    def __repr__(self) -> str:
        return f"Request({', '.join([repr(self.prompt), *(f'{k}={v!r}' for k, v in self.options.items())])})"
