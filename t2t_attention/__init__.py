"""tensor2tensor's attention on TensorFlow 2."""
