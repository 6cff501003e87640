"""Measurements of speed, memory and precision. docs/speed.md says how to run them."""
