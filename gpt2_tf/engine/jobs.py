"""The state of one piece of generation, and its result."""

import dataclasses
import secrets
from collections.abc import Sequence
from typing import Literal

from gpt2_tf.cache import pages_for
from gpt2_tf.engine.lookup import Lookup
from gpt2_tf.engine.transcript import Transcript
from gpt2_tf.options import Options


@dataclasses.dataclass(frozen=True)
class Completion:
    """New tokens only. `text` ends before a stop; `ids` and `logprobs` include the token that completed it."""

    text: str
    ids: list[int]
    logprobs: list[float]
    finish_reason: Literal["stop", "length"]
    seed: int


@dataclasses.dataclass(eq=False)
class Row:
    """One sequence. The model sees `ids[start:]`, and all but the last of those are in its pages, once seated."""

    ids: list[int]  # the prompt, then the new tokens
    options: Options
    seed: int
    last_position: int  # the highest that it can come to feed
    logprobs: list[float] = dataclasses.field(default_factory=list)  # one for each new token
    drafts: list[int] = dataclasses.field(default_factory=list)  # guessed tokens that the next step checks
    start: int = 0
    pages: tuple[int, ...] = ()
    noise_key: int | None = None

    @property
    def position(self) -> int:
        return len(self.ids) - self.start - 1

    def completion(self, transcript: Transcript) -> Completion:
        new = self.ids[len(self.ids) - len(self.logprobs) :]
        reason: Literal["stop", "length"] = "stop" if transcript.stopped else "length"
        return Completion("".join(transcript.pieces), new, self.logprobs, reason, self.seed)


class Job:
    """Rows that start from one prompt and stay together in a batch."""

    def __init__(self, prompt: Sequence[int], options: Options, sample_number: int, window: int) -> None:
        # Below 2**53, so that JSON readers keep every digit.
        seed = secrets.randbits(53) if options.seed is None else options.seed + sample_number
        self.options, self.window = options, window
        self.max_new_tokens = options.new_tokens(window)
        final_length = min(window, len(prompt) + self.max_new_tokens - 1)
        self.rows = [Row(list(prompt), options, seed, final_length - 1) for _ in range(options.num_beams)]
        self.width, self.most_pages = len(self.rows), len(self.rows) * pages_for(final_length)
        self.finished = self.max_new_tokens == 0

    def completions(self) -> list[Completion]:
        raise NotImplementedError


class Sample(Job):
    """One sampled or greedy continuation. With no transcript it makes ids alone, and never stops early."""

    def __init__(
        self, prompt: Sequence[int], options: Options, sample_number: int, window: int, transcript: Transcript | None
    ) -> None:
        super().__init__(prompt, options, sample_number, window)
        self.row = self.rows[0]
        self.transcript = transcript
        self.lookup = Lookup(self.row.ids, greedy=options.temperature == 0 or options.top_k == 1)
        self.misses = 0  # steps in a row whose first draft was wrong

    @property
    def tokens_left(self) -> int:
        return self.max_new_tokens - len(self.row.logprobs)

    @property
    def steps_in_reach(self) -> int:
        """How many more tokens it can make before it ends or its window is full."""
        return min(self.tokens_left, self.row.last_position - self.row.position + 1)

    @property
    def steps_worth_taking(self) -> int:
        """How many to take before looking at the text. Those after a stop are wasted, so they grow with the text."""
        may_stop = self.transcript and self.transcript.may_stop
        return min(self.steps_in_reach, 1 + len(self.row.logprobs) // 4) if may_stop else self.steps_in_reach

    def advance(self, tokens: Sequence[int], logprobs: Sequence[float]) -> None:
        """Takes the tokens of some steps or, with drafts, one after the row's last and one after each right draft."""
        drafts, self.row.drafts = self.row.drafts, []
        if drafts:
            self.misses = 0 if drafts[0] == tokens[0] else self.misses + 1
        for token, logprob, fed in zip(tokens, logprobs, [*drafts, None] if drafts else tokens, strict=True):
            self.add(token, logprob)
            if self.finished or token != fed:
                return

    def add(self, token: int, logprob: float) -> None:
        row = self.row
        row.ids.append(token)
        row.logprobs.append(logprob)
        self.finished = not self.tokens_left
        if self.transcript:
            self.transcript.add(token)
            if self.finished:
                self.transcript.close()
            self.finished |= self.transcript.stopped
        if row.position == self.window:
            # Positions are learned, so cached tokens cannot slide: the context starts over from its last half.
            row.start, row.pages = len(row.ids) - max(1, self.window // 2), ()

    def completions(self) -> list[Completion]:
        assert self.transcript
        return [self.row.completion(self.transcript)]
