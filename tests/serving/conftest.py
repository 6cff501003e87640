import pytest

from tests.serving.client import Client


@pytest.fixture(scope="session")
def exported(long_window, tmp_path_factory):
    """The default export of a small model with the real window."""
    return long_window.export(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="session")
def client(exported):
    with Client(exported) as client:
        yield client
