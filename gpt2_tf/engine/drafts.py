"""Guesses tokens ahead, for one step to check several at once.

A token is a function of its logits and its noise, so a checked draft is the very token that a plain step would give.
"""

from collections.abc import Sequence

from gpt2_tf.engine import batch, store
from gpt2_tf.engine.fused import Decode
from gpt2_tf.engine.jobs import Sample

# How likely a guess from the context must be to beat a plain step, and to beat the drafting model.
_WORTH_A_STEP, _WORTH_THE_DRAFTER = 0.35, 0.6
_MOST_FROM_THE_DRAFTER = 10  # past this, too many would follow a wrong one
_MOST_MISSES = 4


def propose(samples: Sequence[Sample], most: int, drafter: Decode | None, handles: store.Handles) -> None:
    """Sets up to `most` drafts for each row: the drafter's, until the context offers a likely way to go on."""
    if any(job.misses >= _MOST_MISSES for job in samples):
        drafter = None
    rooms = {job: min(most, job.tokens_left - 1, job.row.last_position - job.row.position) for job in samples}
    while rooms:
        for job, room in list(rooms.items()):
            drafts = job.row.drafts
            guess = job.lookup.guess(room - len(drafts), drafts)
            if guess.chance >= (_WORTH_THE_DRAFTER if drafter else _WORTH_A_STEP):
                drafts += guess.tokens
                del rooms[job]
            elif not drafter or len(drafts) >= min(room, _MOST_FROM_THE_DRAFTER):
                del rooms[job]
        if drafter and rooms:
            # It reads the real cache. What it writes there, the checking step overwrites.
            drawn = drafter(handles, [batch.Query(job.row, job.row.position + len(job.row.drafts)) for job in rooms])
            for job, token in zip(rooms, drawn.tokens, strict=False):
                job.row.drafts.append(token)
