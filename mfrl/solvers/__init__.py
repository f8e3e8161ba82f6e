"""Solvers for the stationary mean-field games of `mfrl.games`."""

from mfrl.solvers.driver import Solution, solve

__all__ = ["Solution", "solve"]
