import pytest

from gpt2_tf import GPT2
from tests.records import TINY


@pytest.fixture(scope="package")
def gpt2():
    return GPT2.load(TINY)
