"""`mfrl render`."""

from mfrl.evaluation.filming import film as run

__all__ = ["run"]
