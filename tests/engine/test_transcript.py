import pytest

from gpt2_tf.engine.transcript import Transcript
from gpt2_tf.options import Options
from tests.stop_cases import CASES, ENCODER


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_cases_shared_with_the_export(case):
    transcript, taken = Transcript(ENCODER, Options(stop=case.stop, ignore_eos=case.ignore_eos)), 0
    while taken < len(case.ids) and not transcript.stopped:
        transcript.add(case.ids[taken])
        taken += 1
    transcript.close()
    assert ("".join(transcript.pieces), taken if transcript.stopped else None) == (case.text, case.stopped_by)
