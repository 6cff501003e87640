import random

import pytest
import tensorflow as tf

from gpt2_tf.engine.transcript import Transcript
from gpt2_tf.options import Options
from gpt2_tf.serving.transcripts import Transcripts
from gpt2_tf.serving.vocabulary import Vocabulary
from tests.stop_cases import CASES, ENCODER


@pytest.fixture(scope="module")
def in_graph():
    vocabulary = Vocabulary(ENCODER)
    add = tf.function(lambda rows, tokens: rows.add(vocabulary, tokens), autograph=False, reduce_retracing=True)

    def run(ids, stop, ignore_eos=False):
        rows, taken = Transcripts.begin(vocabulary, tf.constant([stop], tf.string), ignore_eos), 0
        while taken < len(ids) and not rows.stopped[0]:
            rows, taken = add(rows, tf.constant([ids[taken]])), taken + 1
        text, stopped = rows.close()
        return text.numpy()[0].decode(), taken if stopped[0] else None

    return run


def in_python(ids, stop, ignore_eos=False):
    transcript, taken = Transcript(ENCODER, Options(stop=stop, ignore_eos=ignore_eos)), 0
    while taken < len(ids) and not transcript.stopped:
        transcript.add(ids[taken])
        taken += 1
    transcript.close()
    return "".join(transcript.pieces), taken if transcript.stopped else None


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_shared_cases(in_graph, case):
    arguments = case.ids, case.stop, case.ignore_eos
    assert in_graph(*arguments) == in_python(*arguments) == (case.text, case.stopped_by)


def test_random_bytes_stop_as_in_python(in_graph):
    rng = random.Random(0)
    alphabet = [ENCODER.token_bytes.index(bytes([byte])) for byte in b"ab\xc3\xe0\xe2\xf0\xf4\x80\x82\x9f\xa9\xac\xff"]
    for _ in range(200):
        ids = rng.choices(alphabet, k=10)
        text, start = ENCODER.decode(ids), rng.randrange(3)
        stop = (text[start : start + rng.randint(1, 4)], rng.choice(["é", "ab", "b\ufffd"]))
        assert in_graph(ids, stop) == in_python(ids, stop), (ids, stop)
