"""The single loop's evaluation with tables: from the model, or from simulated agents by TD(0) or LSTD."""

from typing import NamedTuple

import torch
from torch import Tensor

from mfrl.games import FiniteGame
from mfrl.games.sampling import choose_players, sum_by
from mfrl.solvers.config import SampledSettings
from mfrl.solvers.mdp import Chain, soft_value
from mfrl.solvers.single_loop import Tabular


class Exact(Tabular):
    """From the game's model, with an infinite population."""

    def __init__(self, game: FiniteGame) -> None:
        super().__init__(game.uniform_population(), game.uniform_policy().log(), game.lam)
        self.game = game

    def play(self, beta: float) -> None:
        self._reward = self.game.reward(self.population)
        self._chain = Chain(self.game, self.game.transitions(self.population), self.log_policy)
        self.population = self.population.lerp(self._chain.step(self.population), beta)

    def evaluate(self) -> None:
        self.q = self._chain.q(self._reward)


class Transitions(NamedTuple):
    """One entry for each agent who played."""

    pairs: Tensor  # state * actions + action
    rewards: Tensor
    arrivals: Tensor


class Sampled(Tabular):
    """The model only simulates the agents. The estimate of Q sees their transitions and nothing else."""

    def __init__(self, game: FiniteGame, settings: SampledSettings) -> None:
        self.game, self.states = game, torch.randint(game.states, (settings.agents,))
        super().__init__(self._census(), game.uniform_policy().log(), game.lam)
        self._moves = _RowSampler(game.transitions(self.population))
        self._critic = (TemporalDifference if settings.method == "td" else LeastSquares)(game, settings.learning_rate)

    def play(self, beta: float) -> None:
        players = choose_players(len(self.states), beta)
        self.agent_steps += len(players)
        states = self.states[players]
        pairs = states * self.game.actions + _RowSampler(self.log_policy.exp()).draw(states)
        if self.game.coupled_moves:
            self._moves = _RowSampler(self.game.transitions(self.population))
        self._played = Transitions(pairs, self.game.reward(self.population).take(pairs), self._moves.draw(pairs))
        self.states[players] = self._played.arrivals
        self.population = self._census()

    def evaluate(self) -> None:
        self.q = self._critic.update(self._played, self.log_policy)

    def _census(self) -> Tensor:
        return sum_by(self.states, None, self.game.states) / len(self.states)


class TemporalDifference:
    """TD(0): each state-action pair moves towards the mean of its targets."""

    def __init__(self, game: FiniteGame, learning_rate: float) -> None:
        self.game, self.learning_rate = game, learning_rate
        self.q = torch.zeros(game.states, game.actions, dtype=torch.float64)

    def update(self, played: Transitions, log_policy: Tensor) -> Tensor:
        values = soft_value(log_policy, self.q, self.game.lam)
        errors = played.rewards + self.game.gamma * values[played.arrivals] - self.q.take(played.pairs)
        totals, visits = sum_by(played.pairs, errors, *self.q.shape), sum_by(played.pairs, None, *self.q.shape)
        # An untried action follows its state's error, or it would be left behind as the values drift.
        of_state = totals.sum(-1, keepdim=True) / visits.sum(-1, keepdim=True).clamp(min=1)
        self.q = self.q + self.learning_rate * torch.where(visits > 0, totals / visits, of_state)
        return self.q


class LeastSquares:
    """LSTD with one-hot features: the Q at which the TD errors of the recent transitions average to zero."""

    def __init__(self, game: FiniteGame, learning_rate: float) -> None:
        self.game, self.learning_rate = game, learning_rate
        self.rewards = torch.zeros(game.states, game.actions, dtype=torch.float64)
        # Until a pair is tried, it is taken to stay where it is.
        self.arrivals = torch.eye(game.states, dtype=torch.float64)[:, None].repeat(1, game.actions, 1)
        self.seen = torch.zeros_like(self.rewards, dtype=torch.bool)

    def update(self, played: Transitions, log_policy: Tensor) -> Tensor:
        visits = sum_by(played.pairs, None, *self.rewards.shape)
        rates = (visits > 0) * torch.where(self.seen, self.learning_rate, torch.ones_like(visits))
        shares = rates / visits.clamp(min=1)
        self.seen |= visits > 0
        self.rewards = (1 - rates) * self.rewards + shares * sum_by(played.pairs, played.rewards, *visits.shape)
        self.arrivals *= (1 - rates)[..., None]
        self.arrivals.view(-1).index_add_(
            0, played.pairs * self.game.states + played.arrivals, shares.take(played.pairs)
        )
        self.arrivals = torch.threshold_(self.arrivals, 1e-30, 0)  # faded entries would turn subnormal, and slow
        return Chain(self.game, self.arrivals, log_policy).q(self.rewards)


class _RowSampler:
    """Draws from the rows of `probabilities` (..., outcomes), with one binary search for each draw."""

    def __init__(self, probabilities: Tensor) -> None:
        self.outcomes = probabilities.shape[-1]
        self.bounds = probabilities.flatten().cumsum(0)  # row i spans [i, i + 1)

    def draw(self, rows: Tensor) -> Tensor:
        found = torch.searchsorted(self.bounds, rows + torch.rand(len(rows), dtype=torch.float64), right=True)
        return (found - rows * self.outcomes).clamp_(0, self.outcomes - 1)
