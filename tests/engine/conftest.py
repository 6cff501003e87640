import pytest

from gpt2_tf.engine.jobs import Sample


@pytest.fixture
def passes(monkeypatch):
    """How many drafts each checking step had."""
    seen, advance = [], Sample.advance
    monkeypatch.setattr(Sample, "advance", lambda job, *new: (seen.append(len(job.row.drafts)), advance(job, *new)))
    return seen
