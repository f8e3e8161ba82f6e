"""A stationary game, with the solver that the settings choose."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mfrl.core.machine import require_memory
from mfrl.games import ContinuousGame, FiniteGame
from mfrl.solvers import baselines
from mfrl.solvers.config import NeuralSettings, PlainSettings, SampledSettings, SolveSettings
from mfrl.solvers.descent import Played, mirror_descent
from mfrl.solvers.exact import Exact
from mfrl.solvers.keys import takes_mirror_steps
from mfrl.solvers.mdp import settle
from mfrl.solvers.metrics import Profile, measure
from mfrl.solvers.neural import NeuralEvaluation
from mfrl.solvers.problem import Log, Solution
from mfrl.solvers.reward_model import fit_reward_model
from mfrl.solvers.sampled import Sampled
from mfrl.solvers.single_loop import single_loop

TOLERANCE = 1e-8
CHECK_EVERY = 25
FLOAT32_JITTER = 10 * torch.finfo(torch.float32).eps
COARSEST_TOLERANCE = 1e-3  # that rounding may excuse


class StationaryProblem:
    margin, dtype = 0.0, torch.float64

    def __init__(self, game: FiniteGame | ContinuousGame, settings: SolveSettings) -> None:
        # A generous count of the bytes that an agent's state, features and activations take.
        per_agent = 64 * getattr(settings.evaluation, "hidden", 4) + 8 * getattr(settings.embedding, "size", 0)
        agents = getattr(settings.evaluation, "agents", 0)
        require_memory(agents * per_agent, torch.device("cpu"), f"evaluation.agents={agents}")
        self.steps = None if settings.chosen_schedule == "adaptive" else settings.step_sizes(game.lam)
        self.game, self.model, self.settings = game, finite_model(game), settings
        self.start = Profile(self.model.uniform_population(), self.model.uniform_policy())
        # Choosing by the true game's gaps would flatter a solver that sees it through an embedding.
        self.keep_best = self.steps is None and takes_mirror_steps(settings) and settings.embedding.name == "identity"
        self.check_every = settings.check_every or CHECK_EVERY

    def iterates(self, log: Log) -> Iterator[Profile]:
        game, model, settings, steps = self.game, self.model, self.settings, self.steps
        if isinstance(game, ContinuousGame):
            reward_model = None
            if not isinstance(settings.embedding, PlainSettings):
                reward_model = fit_reward_model(game, settings.embedding, settings.reward_model, log)
            if isinstance(settings.evaluation, NeuralSettings) and steps:
                return single_loop(NeuralEvaluation(game, settings.evaluation, reward_model), steps)
            if reward_model is not None:
                points = game.points.float()
                features = reward_model.features(points)
                model = model.with_reward(lambda population: reward_model(points, population.float() @ features))
        if settings.solver == "fictitious_play":
            return baselines.fictitious_play(model)
        if settings.solver in ("fixed_point", "damped_fixed_point"):
            return baselines.fixed_point(model, 1.0 if settings.solver == "fixed_point" else settings.damping)
        if settings.solver == "single_loop" and steps:
            sampled = settings.evaluation
            return single_loop(Sampled(model, sampled) if isinstance(sampled, SampledSettings) else Exact(model), steps)
        play = _Settling(model)
        return mirror_descent(play, play(self.start.policy.log()), game.lam, steps)

    def judge(self, profile: Profile, iteration: int) -> Solution:
        if not profile.policy.isfinite().all():
            raise FloatingPointError("the policy is no longer finite: lower the step sizes or scale the reward")
        tolerance = TOLERANCE if self.settings.tolerance is None else self.settings.tolerance
        tolerance = max(tolerance, self._rounding(profile))
        return Solution(*profile[:3], measure(self.model, profile), tolerance, iteration)

    def _rounding(self, profile: Profile) -> float:
        """A game computed in float32 jitters as the population moves, and the best response with it.

        Only the rewards that agents collect count, so a huge penalty that they avoid loosens nothing.
        """
        if not self.model.in_float32:
            return 0.0
        collected = profile.population @ (profile.policy * self.model.reward(profile.population).abs()).sum(-1)
        return min(FLOAT32_JITTER * float(collected) / self.game.lam, COARSEST_TOLERANCE)


class _Settling:
    """Plays each policy until its population has settled, starting from the last one's."""

    def __init__(self, game: FiniteGame) -> None:
        self.game, self.population = game, game.uniform_population()

    def __call__(self, log_policy: Tensor) -> Played:
        self.population, chain = settle(self.game, log_policy, self.population)
        reward = self.game.reward(self.population)
        return Played(log_policy, chain.q(reward, chain.values(reward)), Profile(self.population, log_policy.exp()))


def finite_model(game: FiniteGame | ContinuousGame) -> FiniteGame:
    return game.on_grid if isinstance(game, ContinuousGame) else game
