"""The real models against the original's recorded outputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpt2_tf import GPT2, Request
from tests.records import read_records

pytestmark = pytest.mark.download


@pytest.fixture(scope="module", params=["124M", *(pytest.param(s, marks=pytest.mark.slow) for s in ("355M", "774M"))])
def size(request):
    gpt2 = request.getfixturevalue("gpt2_124m") if request.param == "124M" else GPT2.load(request.param)
    return gpt2, read_records(f"gpt2_{request.param}")


def test_all_prompts_in_one_call_give_the_recorded_greedy_ids(size):
    gpt2, records = size
    requests = [Request(r["text"] or r["ids"], max_new_tokens=len(r["greedy_ids"])) for r in records]
    for done, record in zip(gpt2.generate(requests, temperature=0, ignore_eos=True), records, strict=True):
        equal = np.equal(done.ids, record["greedy_ids"])
        same = len(equal) if equal.all() else equal.argmin()
        assert done.text == record["greedy_text"] if equal.all() else record["greedy_margin"][same] < 1e-3
        assert_allclose(done.logprobs[:same], record["logprobs"][len(record["ids"]) - 1 :][:same], atol=1e-3)


def test_scores_alone_and_packed_are_the_recorded_ones(size):
    gpt2, records = size
    texts = [record["ids"] + record["greedy_ids"] for record in records]
    for text, packed, record in zip(texts, gpt2.score(texts), records, strict=True):
        assert_allclose(packed.logprobs, record["logprobs"], atol=1e-3, rtol=0)
        assert_allclose(gpt2.score([text])[0].logprobs, record["logprobs"], atol=1e-3, rtol=0)
        new = packed.is_greedy[len(record["ids"]) - 1 :]
        assert all(first or margin < 1e-3 for first, margin in zip(new, record["greedy_margin"], strict=True))


def test_a_left_padded_batch_gives_the_recorded_logits(size):
    gpt2, records = size
    records = [record for record in records if len(record["ids"]) <= 64]
    longest = max(len(record["ids"]) for record in records)
    tokens = [[0] * (longest - len(record["ids"])) + record["ids"] for record in records]
    mask = [np.arange(longest) >= longest - len(record["ids"]) for record in records]
    for last, record in zip(gpt2.model(tokens, None, np.array(mask))["logits"][:, -1].numpy(), records, strict=True):
        assert_allclose(last[record["last_top_ids"]], record["last_top_logits"], atol=1e-3, rtol=0)
        assert_allclose(last[::499], record["last_logits_every_499th"], atol=1e-3, rtol=0)
