import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpt2_tf import Request
from tests.builders import Reciter
from tests.oracle import Oracle


def plain_beam_search(oracle, prompt, beams, steps):
    live = [(0.0, [])]
    for _ in range(steps):
        grown = [
            (total + logprob, [*ids, token])
            for total, ids in live
            for token, logprob in enumerate(oracle.logprobs(prompt + ids)[-1])
        ]
        live = sorted(grown, reverse=True)[:beams]
    return live


@pytest.mark.parametrize("batch_size", [1, None])
def test_beams_beside_other_rows_equal_a_search_without_a_cache(tiny, batch_size):
    searches = [([5, 9, 2], 4, 12), ([77], 3, 7), (list(range(55)), 2, 10)]
    requests = [Request(prompt, num_beams=beams, n=beams, max_new_tokens=steps) for prompt, beams, steps in searches]
    *done, neighbour = tiny.generate([*requests, "The"], batch_size=batch_size, ignore_eos=True, seed=1)
    expected = [found for search in searches for found in plain_beam_search(Oracle(tiny.model), *search)]
    assert [completion.ids for completion in done] == [ids for _, ids in expected]
    assert_allclose([np.sum(completion.logprobs) for completion in done], [total for total, _ in expected], atol=1e-3)
    assert neighbour.ids == tiny.generate("The", ignore_eos=True, seed=1)[0].ids


@pytest.mark.parametrize("script", [[64, 319], "a<|endoftext|>"])
def test_a_beam_ends_at_the_end_marker(tiny, script):
    (done,) = Reciter(tiny.encoder).of(script).generate([[0]], num_beams=2, max_new_tokens=14)
    assert (done.text, done.finish_reason) == ("a", "stop")
