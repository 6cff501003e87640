import numpy as np
import pytest

from gpt2_tf import GPT2
from tests.builders import random_model
from tests.records import TINY


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow: run with --slow"))


@pytest.fixture(scope="session")
def tiny():
    return GPT2.load(TINY)


@pytest.fixture(scope="session")
def gpt2_124m():
    """Tests that use this are marked `download`."""
    return GPT2.load("124M")


@pytest.fixture(scope="session")
def long_window(tiny):
    """A small model with the real window."""
    model = random_model(np.random.default_rng(0), n_vocab=320, n_ctx=1024, n_embd=32, n_head=4, n_layer=2)
    return GPT2(model, tiny.encoder)
