"""Batched worlds."""
