"""Models on disk: finding, reading, writing and downloading them. TensorFlow is imported only for its own format."""

from gpt2_tf.checkpoint.read import Checkpoint, load, load_encoder

__all__ = ["Checkpoint", "load", "load_encoder"]
