"""GPT-2 on TensorFlow 2 and XLA."""
