"""Adapters to other libraries. Each needs its own extra, so none is imported here."""
