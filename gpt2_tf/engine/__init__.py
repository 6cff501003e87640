"""Batched generation: jobs go in, and are advanced a token at a time until each has its completions."""
