"""Judges a continuous game's solution by simulation, where its grid is too large for a table of transitions."""

import math

import torch
from torch import Tensor

from mfrl.games import ContinuousGame, Population
from mfrl.games.sampling import choose
from mfrl.solvers.mdp import soft_value
from mfrl.solvers.problem import Gaps, Profile

AGENTS, STEPS = 4096, 200  # the policy's own population is where they are in the second half of the steps
SAMPLE = 256  # agents who stand for the population in one call of the game's functions
STARTS, ROLLOUTS = 64, 16  # each of two estimates of Q has this many states, and rollouts of each action there
TAIL = 0.02  # the share of the discounted weight that a rollout leaves out


def estimate_gaps(game: ContinuousGame, profile: Profile) -> Gaps:
    """Agents move in the true game, and each follows the policy of the nearest point of the grid."""
    with torch.random.fork_rng(devices=[]):  # how often a run is judged must not change it
        torch.default_generator.manual_seed(0)
        log_policy = profile.policy.clamp(min=1e-30).log().float()
        cells = torch.searchsorted(profile.population.cumsum(0)[:-1], torch.rand(AGENTS, dtype=torch.float64))
        path = [game.points[cells].float()]
        for _ in range(STEPS):
            states = path[-1]
            actions = choose(log_policy[game.cells(states)].exp(), torch.rand(AGENTS))
            path.append(game.move(states, actions, torch.randn_like(states), sample_of(states, SAMPLE)))
        visited = torch.cat(path[STEPS // 2 :])
        starts = sample_of(visited, STARTS).points
        first, second = (_rollout_q(game, log_policy, starts, visited) for _ in range(2))
    # Noise in Q looks like a gain, and like half as much in the mean of two estimates. The jackknife takes it out.
    q, here = torch.stack([(first + second) / 2, first, second]).double(), log_policy[game.cells(starts)].double()
    gains = game.lam * (q / game.lam).logsumexp(-1) - soft_value(here.log_softmax(-1), q, game.lam)
    of_mean, of_first, of_second = gains.mean(-1).tolist()
    gain = (2 * of_mean - (of_first + of_second) / 2) / (1 - game.gamma)
    # The agents are too few to fill the cells, so the populations are compared along one axis at a time.
    error = (profile.population - game.histogram(visited)).view([game.grid] * game.dimensions)
    by_axis = [error.movedim(axis, 0).reshape(game.grid, -1).sum(-1) for axis in range(game.dimensions)]
    return Gaps(max(gain, 0.0), population_gap=float(torch.stack(by_axis).abs().sum(-1).max()))


def sample_of(states: Tensor, count: int) -> Population:
    """`count` of the agents at `states` (n, dimensions), to stand for them all."""
    return Population(states[torch.randint(len(states), (count,))], torch.full((count,), 1 / count))


def _rollout_q(game: ContinuousGame, log_policy: Tensor, starts: Tensor, visited: Tensor) -> Tensor:
    """The policy's Q (starts, actions). The actions share their random numbers, so their differences are precise."""
    paths = len(starts) * ROLLOUTS
    states = starts.repeat(game.actions * ROLLOUTS, 1)  # by action, then rollout, then start
    actions = torch.arange(game.actions).repeat_interleave(paths)
    returns = torch.zeros(len(states))
    for t in range(1, 1 + math.ceil(math.log(TAIL, max(game.gamma, TAIL)))):
        others, noise = sample_of(visited, SAMPLE), torch.randn(paths, game.dimensions).repeat(game.actions, 1)
        states = game.move(states, actions, noise, others)
        here = log_policy[game.cells(states)]
        returns += game.gamma**t * soft_value(here, game.reward(states, others), game.lam)
        actions = choose(here.exp(), torch.rand(paths).repeat(game.actions))
    return game.reward(starts, sample_of(visited, AGENTS)) + returns.view(game.actions, ROLLOUTS, -1).mean(1).T
