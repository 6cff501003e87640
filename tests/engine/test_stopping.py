import pytest

from gpt2_tf import Request
from tests.builders import Reciter

END = 319


@pytest.fixture(scope="module")
def reciter(tiny):
    return Reciter(tiny.encoder)


def test_one_row_stops_at_its_first_token_while_another_runs_on(reciter, tiny):
    first, second = reciter.of(".xyz. more").generate([[0], [0, 0]], stop=".", temperature=0)
    assert (first.text, first.ids, first.finish_reason) == ("", tiny.encoder.encode("."), "stop")
    assert (second.text, second.ids, second.finish_reason) == ("xyz", tiny.encoder.encode("xyz."), "stop")


@pytest.mark.parametrize(
    ("script", "stop", "text", "consumed"),
    [
        ("a b END c", "b EN", "a ", "a b EN"),
        ("x listed y", ["ted", "is"], "x l", "x listed"),
        ("xaxaxb!", "xaxb", "xa", "xaxaxb"),
        ("a東京b", "京", "a東", "a東京"),
        ("Hi.<|endoftext|>Next", None, "Hi.", "Hi.<|endoftext|>"),
    ],
)
def test_text_ends_before_the_earliest_stop(reciter, script, stop, text, consumed):
    gpt2, request = reciter.of(script), Request([0], stop=stop, temperature=0)
    (done,) = gpt2.generate(request)
    assert (done.text, done.finish_reason, gpt2.encoder.decode(done.ids)) == (text, "stop", consumed)
    assert len(done.logprobs) == len(done.ids)
    assert "".join(gpt2.stream(request)) == text


def test_the_end_token_stops_unless_it_is_ignored(reciter):
    gpt2 = reciter.of([64, END, 65])
    ended, ignored = gpt2.generate([[0], Request([0], ignore_eos=True)], temperature=0, max_new_tokens=3)
    assert (ended.text, ended.ids, ended.finish_reason) == ("a", [64, END], "stop")
    assert (ignored.text, ignored.finish_reason) == ("a<|endoftext|>b", "length")


def test_a_stop_is_not_matched_in_the_prompt_and_its_start_is_released_at_the_end(reciter):
    (done,) = reciter.of("yx").generate("x", stop="xy", temperature=0, max_new_tokens=2)
    assert (done.text, done.finish_reason) == ("yx", "length")


def test_a_stream_never_shows_half_a_character(reciter, tiny):
    text = "東京 🙂 です"
    length = len(tiny.encoder.encode(text))
    pieces = list(reciter.of(text).stream([0], temperature=0, max_new_tokens=length))
    assert length > len(text)
    assert pieces == list(text)
