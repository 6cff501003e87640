import random
import string
import sys

import numpy as np
import pytest
import regex
import tensorflow as tf

from gpt2_tf.encoder import BYTE_SYMBOLS, SPLIT_PATTERN, Encoder, get_encoder
from gpt2_tf.serving import words
from gpt2_tf.serving.merges import Merges
from gpt2_tf.serving.vocabulary import Vocabulary
from tests.records import read_records

AWKWARD = ["a\n\nb", "two trailing spaces  ", "१६", "a\u2003b \u2003\u2003c", "\u088f's", "", "\0", "\ufeffa\uffff"]
GLUE = [" ", "  ", "\n", "\r\n", "\t ", "\u2003", "\x85", "\x1c", "'s", "'ll", "'", "a", "1", "!", "", "", ""]


def graph_encoder(encoder, allow_special=False):
    vocabulary = Vocabulary(encoder)
    signature = [tf.TensorSpec([None], tf.string)]
    run = tf.function(lambda texts: vocabulary.encode(texts, allow_special), signature, autograph=False)

    def encode(texts):
        ids, lengths = run(tf.constant(texts))
        return [row.tolist() for row in np.split(ids, np.cumsum(lengths)[:-1])]

    return encode


def custom_encoder(merges, added=(), special=()):
    tokens = dict.fromkeys([*BYTE_SYMBOLS, *map("".join, merges), *added, *special])
    return Encoder({token: id_ for id_, token in enumerate(tokens)}, merges, added, special)


def random_merges(rng, letters, count):
    tokens, merges = list(letters), []
    while len(merges) < count:
        pair = tuple(tokens[int(len(tokens) * rng.random() ** 3)] for _ in range(2))
        if "".join(pair) not in tokens:
            merges.append(pair)
            tokens.append("".join(pair))
    return merges


@pytest.fixture(scope="module")
def official():
    encoder = get_encoder("124M")
    return encoder, graph_encoder(encoder)


def test_tiny_records(tiny):
    records = read_records("encoder_tiny")
    assert graph_encoder(tiny.encoder)([record["text"] for record in records]) == [record["ids"] for record in records]


@pytest.mark.download
def test_official_records_and_awkward_texts(official):
    encoder, encode = official
    records = read_records("encoder")
    assert encode([record["text"] for record in records]) == [record["ids"] for record in records]
    assert encode(AWKWARD) == list(map(encoder.encode, AWKWARD))


def test_every_character_is_split_as_in_python():
    rng = random.Random(0)
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code <= 0xDFFF]
    # Between a letter and a digit, and before punctuation, each class is cut differently.
    texts = ["".join(f"a{c}1{c}!" for c in characters[at : at + 4096]) for at in range(0, len(characters), 4096)]
    for text in texts:
        found = words.split(words.repaired([text]), ())[0]
        assert tf.strings.reduce_join(found, separator="|").numpy().decode() == "|".join(
            regex.findall(SPLIT_PATTERN, text)
        )
    mixed = ["".join(rng.choices(GLUE, k=12)) for _ in range(2000)]
    assert words.split(tf.constant(mixed), ())[0].numpy().tolist() == [
        word.encode() for text in mixed for word in regex.findall(SPLIT_PATTERN, text)
    ]


@pytest.mark.download
def test_random_unicode_encodes_as_in_python(official):
    encoder, encode = official
    rng = random.Random(1)

    def character():
        code = rng.randrange(rng.choice([0x80, 0x800, 0x3100, 0x20000, sys.maxunicode + 1]))
        return "" if 0xD800 <= code <= 0xDFFF else chr(code)

    texts = ["".join(character() + rng.choice(GLUE) for _ in range(rng.randrange(20))) for _ in range(3000)]
    assert encode(texts) == list(map(encoder.encode, texts))


@pytest.mark.download
def test_long_unbroken_words(official):
    encoder, encode = official
    rng = random.Random(2)
    alphabets = [string.ascii_lowercase, "etaoin", "ab", string.digits, "01", "-=", "-=_*.", "ÃÂ", "a", "-", " ", "\n"]
    texts = ["".join(rng.choices(alphabet, k=rng.randint(300, 5000))) for alphabet in alphabets * 3]
    texts += ["".join(rng.choice("-=*._") * rng.randint(1, 150) for _ in range(50)) for _ in range(10)]
    assert encode(texts) == list(map(encoder.encode, texts))


@pytest.mark.download
def test_rounds_do_not_grow_with_a_word(official, monkeypatch):
    encoder, rounds = official[0], []
    chosen, merges = Merges._chosen, Merges(encoder)
    monkeypatch.setattr(Merges, "_chosen", lambda *arguments: rounds.append(1) or chosen(*arguments))
    word = "".join(random.Random(3).choices(string.ascii_lowercase, k=2**17))
    ids = tf.constant([encoder.encoder[letter] for letter in word])
    assert merges.apply(ids, tf.zeros_like(ids))[0].numpy().tolist() == encoder.encode(word)
    assert len(rounds) < 50  # One rank a round would take thousands.


@pytest.mark.parametrize(("letters", "shuffled"), [("a", False), ("ab", False), ("abcd", False), ("ab", True)])
def test_custom_merges(letters, shuffled):
    rng = random.Random(4)
    merges = random_merges(rng, letters, 12 * len(letters) ** 2)
    if shuffled:
        rng.shuffle(merges)
    encoder = custom_encoder(merges)
    pieces = [*letters * 20, " ", *map("".join, merges)]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(100))) for _ in range(300)]
    assert graph_encoder(encoder)(texts) == list(map(encoder.encode, texts))


@pytest.mark.parametrize("allow_special", [False, True])
def test_added_and_special_tokens(allow_special):
    added, special = ["<a>", "<a>b", "  ", "é.*", "\\0"], ["<|endoftext|>", "<pad>"]
    encoder, rng = custom_encoder([], added, special), random.Random(5)
    texts = ["".join(rng.choices([*added, *special, *GLUE, "b", "<"], k=8)) for _ in range(300)]
    assert graph_encoder(encoder, allow_special)(texts) == [encoder.encode(text, allow_special) for text in texts]


def test_broken_utf8_decodes_as_in_python(tiny):
    rng = np.random.default_rng(6)
    edges = [tiny.encoder.token_bytes.index(bytes([byte])) for byte in [0, 97, *range(0x7F, 0x100)]]
    ids, lengths = rng.choice(edges, (20_000, 6)).astype(np.int32), rng.integers(0, 7, 20_000, np.int32)
    texts = Vocabulary(tiny.encoder).decode(ids, lengths).numpy()
    assert [text.decode() for text in texts] == [tiny.encoder.decode(x[:n]) for x, n in zip(ids, lengths, strict=True)]
