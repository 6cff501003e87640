"""From prompts and options to jobs, and from finished jobs to results in order."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

from gpt2_tf.encoder import Encoder
from gpt2_tf.engine import loop
from gpt2_tf.engine.beams import BeamSearch
from gpt2_tf.engine.jobs import Completion, Job, Sample
from gpt2_tf.engine.transcript import Transcript
from gpt2_tf.errors import GPT2Error
from gpt2_tf.model import Model
from gpt2_tf.options import Options, Request
from gpt2_tf.prompts import prompt_ids


class Order:
    """A prompt and its options, checked against a model."""

    def __init__(self, prompt: Any, defaults: Options, model: Model, encoder: Encoder) -> None:
        self._encoder, self._window = encoder, model.hparams.n_ctx
        self.options = defaults.updated(prompt.options) if isinstance(prompt, Request) else defaults
        text = prompt.prompt if isinstance(prompt, Request) else prompt
        self._ids = prompt_ids(text, self.options, encoder, model.hparams)
        self.options.check_together(len(self._ids), self._window)

    def sample(self, number: int) -> Sample:
        return Sample(self._ids, self.options, number, self._window, Transcript(self._encoder, self.options))

    def jobs(self) -> Iterable[Job]:
        if self.options.num_beams > 1:
            return [BeamSearch(self._ids, self.options, self._window, self._encoder)]
        return map(self.sample, range(self.options.n))


def in_order(
    model: Model, orders: Iterable[Order | GPT2Error | None], batch_size: int | None
) -> Iterator[tuple[int, Completion | GPT2Error]]:
    """Each order's number with each of its completions, as soon as all before them are out.

    An error keeps its place in the line. A None says that no order is ready yet, and has no number.
    """
    line: collections.deque[tuple[int, Job | GPT2Error]] = collections.deque()

    def jobs() -> Iterator[Job | None]:
        number = 0
        for order in orders:
            if isinstance(order, Order):
                for job in order.jobs():
                    line.append((number, job))
                    yield job
            elif order is not None:
                line.append((number, order))
                if len(line) % 1024 == 0:  # lets a long run of errors out
                    yield None
            else:
                yield None
            number += order is not None

    for _ in loop.run(model, jobs(), batch_size):
        handed_out = False
        while line and (isinstance(head := line[0][1], GPT2Error) or head.finished):
            number, handed_out = line.popleft()[0], True
            for result in [head] if isinstance(head, GPT2Error) else head.completions():
                yield number, result
        if handed_out:
            loop.follow_weights(model)


def pieces(model: Model, order: Order) -> Iterator[str]:
    """The text of one completion, as it becomes final."""
    for name in ("n", "num_beams"):
        if (value := getattr(order.options, name)) != 1:
            raise GPT2Error(f"{name} is {value}, but a stream is one sampled or greedy text; use generate instead")
    job = order.sample(0)

    def drain() -> Iterator[str]:
        assert job.transcript
        for _ in loop.run(model, [job]):
            while job.transcript.pieces:
                yield job.transcript.pieces.pop(0)
            loop.follow_weights(model)

    return drain()
