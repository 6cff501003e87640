"""What the export should answer, from the model in this process."""

import random

from gpt2_tf import Request
from tests.serving.client import generate_row

PROSE = "The harbour was quiet that morning, and the boats lay still on the water. "


def mixed_rows(count, longest_prompt, longest_completion, seed=0):
    rng = random.Random(seed)
    return [
        generate_row(
            (PROSE * 40)[rng.randrange(20) :][: int(longest_prompt * rng.random() ** 4)],
            max_new_tokens=rng.randint(0, longest_completion),
            temperature=rng.choice([0, 0.7, 1, 1.5]),
            top_k=rng.choice([0, 5, 40, 100]),
            top_p=rng.choice([1, 1, 0.8]),
            repetition_penalty=rng.choice([1, 1, 1.3]),
            seed=rng.randrange(2**63),
            stop=rng.choice(["", "", "e", " the"]),
        )
        for _ in range(count)
    ]


def completions(gpt2, rows):
    done = gpt2.generate([Request(**row | {"stop": row["stop"] or None}) for row in rows], batch_size=1)
    return [
        {"text": x.text, "ids": x.ids, "length": len(x.ids), "finish_reason": x.finish_reason, "error": ""}
        for x in done
    ]
