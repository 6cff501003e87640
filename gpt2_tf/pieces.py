"""How a single token is shown to people."""

from gpt2_tf.encoder import Encoder


def piece(encoder: Encoder, token: int) -> str:
    """The token's text, with the bytes of a split character spelled out."""
    return encoder.token_bytes[token].decode(errors="backslashreplace")
