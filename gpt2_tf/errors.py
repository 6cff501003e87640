"""The one exception that a mistake in input raises."""


class GPT2Error(ValueError):
    """A mistake in input. Its message is one line that names the thing, the value and the remedy."""
