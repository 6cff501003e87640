import itertools
import pickle
import random
import string
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import regex
import tiktoken

from gpt2_tf import encoder as encoder_module
from gpt2_tf.encoder import BYTE_SYMBOLS, END_OF_TEXT, MAX_CHARACTERS, SPLIT_PATTERN, Encoder, get_encoder
from gpt2_tf.errors import GPT2Error
from tests.records import TINY, read_records


@pytest.fixture(scope="module")
def tiny():
    return get_encoder("tiny", TINY.parent)


@pytest.fixture(scope="module")
def official():
    return get_encoder("124M")


@pytest.fixture(scope="module")
def oracle(official):
    ranks = {token: id_ for id_, token in enumerate(official.token_bytes[:-1])}
    return tiktoken.Encoding("gpt2", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={END_OF_TEXT: 50256})


def encoder_of(merges, extra=(), **options):
    tokens = dict.fromkeys([*BYTE_SYMBOLS, *map("".join, merges), *extra])
    return Encoder({token: id_ for id_, token in enumerate(tokens)}, merges, **options)


@pytest.mark.parametrize(
    ("name", "records"), [("tiny", "encoder_tiny"), pytest.param("official", "encoder", marks=pytest.mark.download)]
)
def test_equals_the_original_on_every_recorded_string(request, name, records):
    encoder = request.getfixturevalue(name)
    for record in read_records(records) * 2:  # The second pass reads the cache.
        assert encoder.encode(record["text"]) == record["ids"]
        assert encoder.decode(record["ids"]) == record["text"]


@pytest.mark.download
@pytest.mark.parametrize("alphabet", [string.ascii_letters, "ab", "etaoin", "0123456789", "=-#*", "éжя語の", " \n"])
def test_equals_tiktoken_on_random_long_words(official, oracle, alphabet):
    rng = random.Random(0)
    for _ in range(30):
        word = "".join(rng.choices(alphabet, k=rng.randrange(1, 2000)))
        assert official.encode(word) == oracle.encode(word)


@pytest.mark.download
def test_a_million_spaces_or_letters(official):
    """Quadratic work would take hours here."""
    assert official.encode(" " * 1_000_000 + "x") == [220] * 999_999 + official.encode(" x")
    assert official.encode("a" * 1_000_000) == [official.encoder["aaaa"]] * 250_000
    word = "".join(random.Random(0).choices(string.ascii_lowercase, k=1_000_000))
    assert official.decode(official.encode(word)) == word


def test_merges_in_any_order_follow_the_rule():
    def by_the_rule(word, merges):
        ranks = {pair: rank for rank, pair in enumerate(merges)}
        parts = list(word)
        while listed := ranks.keys() & set(itertools.pairwise(parts)):
            left, right = min(listed, key=ranks.get)
            parts = regex.sub(rf"\b{left} {right}\b", left + right, " ".join(parts)).split()
        return parts

    rng = random.Random(0)
    for _ in range(200):
        tokens, merges = ["a", "b"], []
        for _ in range(12):
            merges.append((rng.choice(tokens), rng.choice(tokens)))
            tokens.append("".join(merges[-1]))
        rng.shuffle(merges)  # A join can now make a pair of better rank, and some pairs are listed twice.
        encoder, word = encoder_of(merges), "".join(rng.choices("ab", k=60))
        assert [encoder.decoder[id_] for id_ in encoder.encode(word)] == by_the_rule(word, merges)


def test_decode_undoes_encode_on_any_text(tiny):
    rng = random.Random(0)
    ranges = [(0, 0x100), (0x20, 0x7F), (0x100, 0xD800), (0xE000, 0x110000)]
    for _ in range(300):
        text = "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(rng.randrange(40)))
        assert tiny.decode(tiny.encode(text)) == text


def test_the_end_marker_is_text_unless_allowed(tiny):
    text = f"a{END_OF_TEXT} the"
    assert tiny.end_of_text == 319
    assert 319 not in tiny.encode(text)
    assert tiny.encode(text, allow_special=True) == [*tiny.encode("a"), 319, *tiny.encode(" the")]
    assert tiny.decode(tiny.encode(text, allow_special=True)) == text


def test_added_tokens_are_whole_and_the_longest_wins():
    encoder = encoder_of([], ["<a>", "<a> é", "<pad>"], added_tokens=["<a>", "<a> é"], special_tokens=["<pad>"])
    assert encoder.end_of_text is None
    assert encoder.encode("<a><a> é<pad>") == [256, 257, *b"<pad>"]
    assert encoder.encode("<a><a> é<pad>", allow_special=True) == [256, 257, 258]
    assert encoder.decode([256, 257, 258]) == "<a><a> é<pad>"


def test_decode_takes_numpy_and_replaces_broken_characters(tiny):
    ids = tiny.encode("a語")
    assert tiny.decode(np.array(ids, np.int32)) == tiny.decode(list(np.array(ids))) == "a語"
    assert tiny.decode(ids[:-1]) == "a\ufffd"


@pytest.mark.parametrize("ids", [[320], [-1], [1.0], [True], ["a"], [[1]], "ab", b"ab", 5, np.array(5), np.eye(2)])
def test_decode_refuses_what_is_not_ids(tiny, ids):
    with pytest.raises(GPT2Error, match=r"^(token id .* from 0 to 319|ids is .* flat list of token ids)$"):
        tiny.decode(ids)


def test_encode_refuses_by_name(tiny):
    with pytest.raises(GPT2Error, match=r"lone surrogate, U\+DC80, at character 2"):
        tiny.encode("ab\udc80")
    with pytest.raises(GPT2Error, match="10,000,001 characters"):
        tiny.encode("a" * (MAX_CHARACTERS + 1))
    with pytest.raises(GPT2Error, match="pass a str"):
        tiny.encode(b"a")
    with pytest.raises(GPT2Error, match="allow_special is 'no'"):
        tiny.encode("a", allow_special="no")


def test_the_cache_is_bounded_and_shared_safely(tiny, monkeypatch):
    rng = random.Random(0)
    texts = ["".join(rng.choices("the a", k=400)) for _ in range(100)]
    expected = [tiny.encode(text) for text in texts]
    monkeypatch.setattr(encoder_module, "_CACHED_WORDS", 8)
    fresh = get_encoder(TINY)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fresh.encode, texts)) == expected
    assert len(fresh._cache) <= 8 + 4
    fresh.encode("the").append(0)
    assert fresh.encode("the") == tiny.encode("the")


def test_survives_pickling(tiny):
    assert pickle.loads(pickle.dumps(tiny)).encode("the cat") == tiny.encode("the cat")


def test_needs_nothing_heavy():
    script = "import sys; from gpt2_tf.encoder import get_encoder; get_encoder(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script, TINY], capture_output=True, text=True, check=True).stdout
    assert not {"tensorflow", "numpy", "requests", "huggingface_hub"} & set(modules.split())
