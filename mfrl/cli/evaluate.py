"""`mfrl evaluate`."""

from mfrl.evaluation.api import results as run

__all__ = ["run"]
