"""Guesses tokens ahead, for one step to check several at once.

A token is a function of its logits and its noise, so a checked draft is the very token that a plain step would give.
"""

from collections.abc import Sequence

from gpt2_tf.engine import batch, store
from gpt2_tf.engine.fused import FusedStep
from gpt2_tf.engine.jobs import Sample

# How likely a guess from the context must be to beat a step in stages, and to beat fused steps of a reduced model.
WORTH_A_STEP, WORTH_FUSED_STEPS = 0.35, 0.5
_MOST_MISSES = 4


def propose(
    samples: Sequence[Sample],
    most: int,
    drafter: FusedStep | None,
    most_drafted: int,
    least_chance: float,
    handles: store.Handles,
) -> None:
    """Sets up to `most` drafts for each row: the drafter's, until the context offers a likely way to go on."""
    if any(job.misses >= _MOST_MISSES for job in samples):
        drafter = None
    rooms = {job: min(most, job.steps_in_reach - 1) for job in samples}
    while True:
        wanted = {}
        for job, room in rooms.items():
            drafts = job.row.drafts
            guess = job.lookup.guess(room - len(drafts), drafts)
            if guess.chance >= least_chance:
                drafts += guess.tokens
            elif (more := min(room, most_drafted) - len(drafts)) > 0:
                wanted[job] = min(more, job.lookup.patience)
        if not (drafter and wanted):
            return
        # It reads the real cache. What it writes there, the checking step overwrites.
        queries = [batch.Query(job.row, job.row.position + len(job.row.drafts)) for job in wanted]
        drawn = drafter.decode(handles, queries, min(wanted.values()))
        for job, tokens in zip(wanted, drawn.tokens.T.tolist(), strict=False):
            job.row.drafts += tokens
        rooms = {job: rooms[job] for job in wanted}
