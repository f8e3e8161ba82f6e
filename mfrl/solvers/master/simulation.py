"""Episodes of simulated agents, and Q from their transitions alone. The game's tables only move and pay them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from mfrl.games import HorizonGame
from mfrl.games.sampling import Mover, sum_by
from mfrl.solvers.horizon.flow import Decide
from mfrl.solvers.horizon.paths import Path

EXPLORER_SHARE = 0.5  # explorers, for each agent of the population
EXPLORER_RANDOMNESS = 0.5  # the chance that an explorer acts at random


class Episodes(NamedTuple):
    """Explorers start anywhere and often act at random. They show what the population leaves untried, outside it."""

    population: Tensor  # (times, ..., states): the shares of the agents, without the explorers
    policy: Tensor  # (times, ..., states, actions)
    pairs: Tensor  # (times, ..., agents and explorers): state * actions + action
    rewards: Tensor  # the same shape


class Simulator:
    """It has a generator of its own on the game's device, seeded from the CPU's."""

    def __init__(self, game: HorizonGame, agents: int) -> None:
        self.game, self.agents, self.explorers = game, agents, math.ceil(EXPLORER_SHARE * agents)
        self.mover = Mover(torch.Generator(game.device).manual_seed(int(torch.randint(2**62, ()))))
        walls = game.grid.walls
        self._open = (torch.ones(game.states) if walls is None else ~walls).to(game.device, torch.float64)
        self._uniform = game.uniform_policy()

    def play(self, decide: Decide, initial: Tensor, path: Path) -> Episodes:
        """One episode from each of the populations `initial` (batch, ..., states), under the shocks of `path`."""
        game, agents, mover = self.game, self.agents, self.mover
        explorers_starts, uniform = self._open.expand_as(initial), self._uniform.expand(*initial.shape, -1)
        states = torch.cat([mover.draw(initial, agents), mover.draw(explorers_starts, self.explorers)], dim=-1)
        populations, policies, played, occupancies = [], [], [], []
        for t in range(game.horizon + 1):
            populations.append(sum_by(states[..., :agents], None, game.states) / agents)
            policies.append(decide(t, populations[t], path.shocks[t]))
            rows = states[..., None].expand(*states.shape, game.actions)
            chances = policies[t].gather(-2, rows)
            chances[..., agents:, :].lerp_(uniform.gather(-2, rows[..., agents:, :]), EXPLORER_RANDOMNESS)
            played.append(states * game.actions + mover.choose(chances))
            occupancies.append(sum_by(played[t][..., :agents], None, game.states, game.actions) / agents)
            if t < game.horizon:
                states = mover.move(game.moves(t, occupancies[t], path.shocks[t]), played[t])
        pairs = torch.stack(played)
        rewards = path.rewards(occupancies).flatten(-2).gather(-1, pairs)
        return Episodes(torch.stack(populations), torch.stack(policies), pairs, rewards)


def estimate_q(episodes: Episodes, log_policy: Tensor, gamma: float, lam: float) -> Tensor:
    """Q as the mean of reward plus next value, over those who tried each action."""
    (states, actions), q = log_policy.shape[-2:], torch.empty_like(log_policy)
    visits = sum_by(episodes.pairs, None, states, actions)
    # A state's value is that of the policy, held to the actions that were tried there.
    chances = log_policy.masked_fill(visits == 0, torch.finfo(q.dtype).min).softmax(-1)
    future = torch.zeros_like(episodes.rewards[0])
    for t in reversed(range(len(q))):
        returns = sum_by(episodes.pairs[t], episodes.rewards[t] + gamma * future, states, actions)
        q[t] = returns / visits[t].clamp(min=1)
        values = (chances[t] * (q[t] - lam * log_policy[t])).sum(-1, keepdim=True)
        # An untried action gets the Q at which the mirror step leaves its chance alone.
        q[t] = torch.where(visits[t] > 0, q[t], values + lam * log_policy[t])
        future = values.expand_as(q[t]).flatten(-2).gather(-1, episodes.pairs[t])
    return q
