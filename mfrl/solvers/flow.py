"""A game with a horizon under one policy: the population forward in time, and values backward.

Tables are (times, ..., states, actions). The axes in the middle are a batch of initial populations.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mfrl.games import HorizonGame
from mfrl.games.moves import Moves

Decide = Callable[[int, Tensor], Tensor]  # a time and the population (..., states) -> (..., states, actions)


class Flow(NamedTuple):
    """A population over time, and the problem that it sets one agent."""

    population: Tensor  # (times, ..., states)
    rewards: Tensor
    moves: list[Moves]  # from each time but the last


def roll_out(game: HorizonGame, decide: Decide, initial: Tensor) -> Flow:
    """The flow of agents who start as `initial` and all follow `decide`."""
    populations, occupancies, moves = [initial], [], []
    for t in range(game.horizon + 1):
        occupancies.append(populations[t].unsqueeze(-1) * decide(t, populations[t]))
        if t < game.horizon:
            moves.append(game.moves(t, occupancies[t]))
            populations.append(moves[t].push(occupancies[t]))
    return Flow(torch.stack(populations), game.rewards(occupancies), moves)


def roll_out_keeping(game: HorizonGame, decide: Decide, initial: Tensor) -> tuple[Flow, Tensor]:
    """The flow, and the decisions made along it."""
    made = []

    def keep(t: int, population: Tensor) -> Tensor:
        made.append(decide(t, population))
        return made[-1]

    return roll_out(game, keep, initial), torch.stack(made)


def flow_among(game: HorizonGame, occupancy: Tensor) -> Flow:
    """The problem set by a given `occupancy`, which need not be any policy's own."""
    moves = [game.moves(t, occupancy[t]) for t in range(game.horizon)]
    return Flow(occupancy.sum(-1), game.rewards(occupancy), moves)


def follow(flow: Flow, policy: Tensor) -> Tensor:
    """The population (times, states) of a few agents who follow `policy` amid `flow`, and so do not change it."""
    populations = [flow.population[0]]
    for moves, choices in zip(flow.moves, policy, strict=False):
        populations.append(moves.push(populations[-1].unsqueeze(-1) * choices))
    return torch.stack(populations)


def policy_q(game: HorizonGame, flow: Flow, policy: Tensor) -> Tensor:
    """The policy's Q, with the entropy of every later decision."""
    return _backward(game, flow, lambda t, q: policy_value(policy[t], q, game.lam))


def optimal_q(game: HorizonGame, flow: Flow) -> Tensor:
    return _backward(game, flow, lambda t, q: best_value(q, game.lam))


def exploitability(game: HorizonGame, population: Tensor, policy: Tensor, best_q: Tensor) -> Tensor:
    """What a best response gains over `policy`, for each flow: the sum of the policy's regrets along its own."""
    regrets = best_value(best_q, game.lam) - policy_value(policy, best_q, game.lam)
    by_time = (population * regrets).sum(-1)
    if game.gamma == 1:
        return by_time.sum(0)
    return game.gamma ** torch.arange(len(by_time), device=by_time.device, dtype=by_time.dtype) @ by_time


def policy_value(policy: Tensor, q: Tensor, lam: float) -> Tensor:
    terms = policy * q
    return (terms.sub_(policy.xlogy(policy), alpha=lam) if lam else terms).sum(-1)


def best_value(q: Tensor, lam: float) -> Tensor:
    return q.amax(-1) if lam == 0 else lam * (q / lam).logsumexp(-1)


def best_policy(q: Tensor, lam: float) -> Tensor:
    """With no entropy, tied actions share equally."""
    if lam > 0:
        return (q / lam).softmax(-1)
    best = (q == q.amax(-1, keepdim=True)).to(q.dtype)
    return best / best.sum(-1, keepdim=True)


def _backward(game: HorizonGame, flow: Flow, value: Callable[[int, Tensor], Tensor]) -> Tensor:
    q = flow.rewards.clone()
    at = q.unbind()
    for t in range(game.horizon, 0, -1):
        at[t - 1].add_(flow.moves[t - 1].expect(value(t, at[t])), alpha=game.gamma)
    return q
