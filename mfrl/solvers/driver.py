"""Runs a solver: averages its iterates, checks them against the true game, and decides when to stop."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mfrl.games import ContinuousGame, FiniteGame, Game
from mfrl.solvers import baselines
from mfrl.solvers.config import IdentitySettings, NeuralSettings, SampledSettings, SolveSettings
from mfrl.solvers.exact import Exact
from mfrl.solvers.metrics import Gaps, Profile, l1, measure
from mfrl.solvers.neural import ActorCritic
from mfrl.solvers.reward_model import fit_reward_model
from mfrl.solvers.sampled import Sampled
from mfrl.solvers.single_loop import single_loop


@dataclass(frozen=True)
class Solution:
    """For a continuous game, the states are `game.points`."""

    population: Tensor  # (states,)
    policy: Tensor  # (states, actions)
    agent_steps: int
    gaps: Gaps
    tolerance: float
    iterations: int
    seconds: float

    @property
    def exploitability(self) -> float:
        return self.gaps.exploitability

    @property
    def converged(self) -> bool:
        return self.gaps.residual <= self.tolerance

    def verdict(self) -> str:
        opening, relation = ("Converged", "within") if self.converged else ("The solver has not converged", "above")
        return (
            f"{opening} after {self.iterations:,} iterations: residual {self.gaps.residual:.2g} is {relation} "
            f"tolerance={self.tolerance:.2g}, and exploitability is {self.exploitability:.2g}."
        )


class Observer:
    """Is told of a run's progress. This one ignores it."""

    def fitting(self, figures: dict[str, float], step: int) -> None:
        """The reward model has taken `step` steps."""

    def checked(self, solution: Solution, change: float) -> None:
        """`solution` is what would be reported now, and the last iteration moved the population by `change` (L1)."""


def solve(game: Game, **overrides: Any) -> Solution:
    """Find an equilibrium of `game`, and warn if the solver has not converged.

    The keys and defaults are those of `mfrl solve`. A group is a name or a dict, as in
    `solve(game, evaluation="neural", embedding={"name": "circular", "size": 8}, seed=1)`.
    """
    solution = run(game, SolveSettings.from_overrides(overrides), Observer())
    if not solution.converged:
        warnings.warn(solution.verdict(), RuntimeWarning, stacklevel=2)
    return solution


def run(game: Game, settings: SolveSettings, observer: Observer) -> Solution:
    settings.check_against(game)
    started = time.perf_counter()
    unaveraged = settings.iterations - math.ceil(settings.average * settings.iterations)
    with _isolated(settings.seed, settings.threads):
        model = finite_model(game)
        tolerance = max(settings.tolerance, model.resolution)
        reported = previous = Profile(model.uniform_population(), model.uniform_policy())
        for iteration, latest in enumerate(_iterates(game, settings, observer), start=1):
            reported = _average(reported, latest, iteration - unaveraged)
            if iteration % settings.check_every == 0 or iteration in (1, settings.iterations):
                if not reported.policy.isfinite().all():
                    raise FloatingPointError("the policy is no longer finite: lower the step sizes or scale the reward")
                gaps = measure(model, reported)
                solution = Solution(*reported, gaps, tolerance, iteration, time.perf_counter() - started)
                observer.checked(solution, l1(latest.population, previous.population))
                if iteration == settings.iterations or (solution.converged and settings.average == 0):
                    break
            previous = latest
    return solution


def finite_model(game: Game) -> FiniteGame:
    return game.on_grid if isinstance(game, ContinuousGame) else game


def _average(mean: Profile, latest: Profile, count: int) -> Profile:
    if count <= 1:
        return latest
    population, policy = mean.population.lerp(latest.population, 1 / count), mean.policy.lerp(latest.policy, 1 / count)
    return Profile(population, policy, latest.agent_steps)


def _iterates(game: Game, settings: SolveSettings, observer: Observer) -> Iterator[Profile]:
    steps, evaluation, model = settings.step_sizes(game.lam), settings.evaluation, finite_model(game)
    if isinstance(game, ContinuousGame):
        reward_model = None
        if not isinstance(settings.embedding, IdentitySettings):
            reward_model = fit_reward_model(game, settings.embedding, settings.reward_model, observer.fitting)
        if isinstance(evaluation, NeuralSettings):
            return single_loop(ActorCritic(game, evaluation, reward_model), steps)
        if reward_model is not None:
            points = game.points.float()
            features = reward_model.features(points)
            model = model.with_reward(lambda population: reward_model(points, population.float() @ features))
    if settings.solver == "single_loop":
        return single_loop(
            Sampled(model, evaluation) if isinstance(evaluation, SampledSettings) else Exact(model), steps
        )
    if settings.solver == "fictitious_play":
        return baselines.fictitious_play(model)
    return baselines.fixed_point(model, settings.damping if settings.solver == "damped_fixed_point" else 1.0)


@contextmanager
def _isolated(seed: int, threads: int) -> Iterator[None]:
    """Set the seed and the number of threads, and give the caller's back afterwards."""
    callers_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(callers_threads)
