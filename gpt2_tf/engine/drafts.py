"""Guesses tokens ahead, for one step to check several at once.

A token is a function of its logits and its noise, so a checked draft is the very token that a plain step would give.
"""

from collections.abc import Sequence

from gpt2_tf.engine import batch, store
from gpt2_tf.engine.jobs import Row, Sample
from gpt2_tf.engine.narrow import NarrowStep

QUERIES = 8  # a step of up to this many tokens costs about as much as a step of one

# How likely a guess from the context must be to beat a plain step, and to beat the drafting model.
_WORTH_A_STEP, _WORTH_THE_DRAFTER = 0.35, 0.75
_MOST_MISSES = 4


def propose(
    samples: Sequence[Sample],
    seated: Sequence[Row],
    cache_length: int,
    drafter: NarrowStep | None,
    handles: store.Handles,
) -> int:
    """Sets the rows' `drafts`, and returns how many queries a slot the step must have."""
    queries = QUERIES // len(seated)
    if queries < 2:
        return 1
    if any(job.misses >= _MOST_MISSES for job in samples):
        drafter = None
    rooms = [min(queries - 1, job.tokens_left - 1, cache_length - job.length) for job in samples]
    guesses = [job.lookup.guess(room) for job, room in zip(samples, rooms, strict=True)]
    chance = sum(guess.chance for guess in guesses if guess.tokens) / len(guesses)
    if chance >= (_WORTH_THE_DRAFTER if drafter else _WORTH_A_STEP):
        for job, guess in zip(samples, guesses, strict=True):
            job.row.drafts = guess.tokens
    elif drafter:
        # It reads the real cache. What it writes there, the checking step overwrites.
        for query in range(max(rooms)):
            tokens = drafter.decode(handles, *batch.inputs(seated, [query]))[0].numpy()
            for job, room in zip(samples, rooms, strict=True):
                if query < room:
                    job.row.drafts.append(int(tokens[job.row.slot]))
    return queries if any(job.row.drafts for job in samples) else 1
