"""Log-probabilities of given text: cut into windows, packed, run, and put together again."""
