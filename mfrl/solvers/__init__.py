"""Solvers for the mean-field games of `mfrl.games`, and the class from which your own derives."""

from mfrl.solvers.driver import solve
from mfrl.solvers.master.loading import load
from mfrl.solvers.master.policy import MasterPolicy
from mfrl.solvers.master.population_policy import PopulationPolicy
from mfrl.solvers.plugins import Assessment, Solver
from mfrl.solvers.problem import Solution
from mfrl.solvers.scoring import estimate_exploitability, exploitability

__all__ = [
    "Assessment",
    "MasterPolicy",
    "PopulationPolicy",
    "Solution",
    "Solver",
    "estimate_exploitability",
    "exploitability",
    "load",
    "solve",
]
