"""Optional: needs the `compare` extra."""

import numpy as np
import pytest

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

pytestmark = pytest.mark.download
PROMPTS = ["The lighthouse keeper opened the door and", "1, 2, 3,", "Thanks for reading, and see you next week"]


@pytest.fixture(scope="module")
def theirs():
    return transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2").eval()


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.3},
        {"no_repeat_ngram_size": 2},
        {"num_beams": 4, "n": 4},
        {"num_beams": 4, "n": 2, "repetition_penalty": 1.3, "no_repeat_ngram_size": 3},
    ],
    ids=str,
)
def test_the_same_ids(gpt2_124m, theirs, options):
    ours = gpt2_124m.generate(PROMPTS, max_new_tokens=16, temperature=0, **options)
    renamed = {"num_return_sequences" if name == "n" else name: value for name, value in options.items()}
    expected = []
    for ids in map(gpt2_124m.encoder.encode, PROMPTS):
        rows = theirs.generate(torch.tensor([ids]), max_new_tokens=16, do_sample=False, pad_token_id=50256, **renamed)
        for row in rows[:, len(ids) :].numpy():
            expected.append(row[: np.argmax(row == 50256) + 1 if 50256 in row else None].tolist())
    assert [done.ids for done in ours] == expected
