import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpt2_tf import GPT2Error
from gpt2_tf.scoring.windows import windows
from tests.oracle import Oracle


@pytest.mark.parametrize("seed", range(5))
def test_windows_score_every_token_once(seed):
    rng = random.Random(seed)
    for _ in range(300):
        size, length = rng.randint(1, 12), rng.randint(0, 60)
        stride, context = rng.randint(1, size), rng.randint(0, length)
        cut = list(windows(length, context, size, stride))
        assert [at for _, first, end in cut for at in range(first, end)] == list(range(max(1, context), length))
        for start, first, end in cut:
            assert end - 1 - start <= size
            assert first - start >= min(first, size - stride + 1)


@pytest.mark.parametrize("length", [0, 1, 2, 1024, 1025, 1026, 100_000])
def test_texts_of_any_length(long_window, length):
    ids = np.random.default_rng(length).integers(320, size=length).tolist()
    (score,) = long_window.score([ids])
    assert score.ids == ids[1:]
    assert len(score.logprobs) == len(score.offsets) == len(score.is_greedy) == len(score.ids)
    if length < 2:
        assert score.perplexity is None
        return
    assert score.perplexity == pytest.approx(math.exp(-np.mean(score.logprobs)))
    start = max(0, math.ceil((length - 1025) / 512) * 512)
    assert score.logprobs[-1] == pytest.approx(Oracle(long_window.model).logprobs(ids[start:-1])[-1, ids[-1]], abs=1e-4)


def test_packed_texts_agree_with_numpy(long_window):
    rng, oracle = np.random.default_rng(0), Oracle(long_window.model)
    lengths = [*rng.integers(2, 130, 30), 129, 130, 300, 5, 600]
    texts = [rng.integers(320, size=length).tolist() for length in lengths]
    for ids, score in zip(texts, long_window.score(texts), strict=True):
        expected = oracle.logprobs(ids[:-1])
        assert_allclose(score.logprobs, expected[np.arange(len(ids) - 1), ids[1:]], atol=1e-4)
        assert score.is_greedy == (expected.argmax(1) == ids[1:]).tolist()


@pytest.mark.parametrize("stride", [1, 20, 64])
def test_stride_sets_each_tokens_context(tiny, stride):
    ids, oracle = np.random.default_rng(0).integers(320, size=140).tolist(), Oracle(tiny.model)
    starts = [max(0, math.ceil((at - 64) / stride) * stride) for at in range(1, 140)]
    expected = [oracle.logprobs(ids[start:at])[-1, ids[at]] for at, start in enumerate(starts, 1)]
    assert_allclose(tiny.score([ids], stride=stride)[0].logprobs, expected, atol=1e-4)


def test_contexts_and_bos(tiny):
    context, text = tiny.encoder.encode("The th"), tiny.encoder.encode("e end")
    (whole,) = tiny.score([[319, *context, *text]])
    given, plain = tiny.score(["e end", "e end"], ["The th", None], bos=True)
    assert given.ids == plain.ids == text
    assert_allclose(given.logprobs, whole.logprobs[len(context) :], atol=1e-4)
    assert given.offsets[0] == (0, 1)
    long = list(range(200))
    assert_allclose(
        tiny.score([[7, 8]], [long])[0].logprobs, tiny.score([[*long[-63:], 7, 8]])[0].logprobs[-2:], 0, 1e-4
    )


@pytest.mark.parametrize("text", ["The cat sat.", "  two  spaces \n\nand more\n", "東京 😀é\u2003x", " \n", "it's"])
def test_words_add_up_and_offsets_point_into_the_text(tiny, text):
    (score,) = tiny.score(text, bos=True)
    assert [word.text for word in score.words] == (text.split() or [""])
    assert all(text[word.start : word.end] == word.text for word in score.words)
    assert sum(word.surprisal for word in score.words) == pytest.approx(-sum(score.logprobs) / math.log(2))
    for token, (start, end) in zip(score.ids, score.offsets, strict=True):
        assert tiny.encoder.token_bytes[token] in text[start:end].encode()


def test_a_word_owns_its_leading_space_and_an_unscored_one_is_null(tiny):
    (score,) = tiny.score("xy zq")
    assert score.words[0].surprisal is None
    assert score.words[1].surprisal == pytest.approx(-sum(score.logprobs[1:]) / math.log(2))


@pytest.mark.parametrize(
    "arguments",
    [{"stride": 0}, {"stride": 65}, {"bos": 1}, {"contexts": ["a", "b"]}, {"contexts": [[320]]}, {"texts": [[-1]]}],
    ids=str,
)
def test_bad_input_is_refused(tiny, arguments):
    with pytest.raises(GPT2Error):
        tiny.score(**{"texts": ["a"]} | arguments)


def test_score_each_keeps_an_error_in_its_place(tiny):
    good, bad, last = tiny.score_each(["ab", [999], ""])
    assert (len(good.ids), type(bad), last.perplexity) == (1, GPT2Error, None)
