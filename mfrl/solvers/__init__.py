"""Solvers for the mean-field games of `mfrl.games`."""

from mfrl.solvers.driver import solve
from mfrl.solvers.master_policy import MasterPolicy, load
from mfrl.solvers.problem import Solution

__all__ = ["MasterPolicy", "Solution", "load", "solve"]
