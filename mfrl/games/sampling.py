"""Draws and counts for simulated agents."""

import math

import torch
from torch import Tensor

from mfrl.games.moves import EachMoves, Moves, SparseMoves


def choose_players(agents: int, beta: float) -> Tensor:
    """The indices of the agents who play in this iteration."""
    return (torch.rand(agents) < beta).nonzero()[:, 0]


def choose(chances: Tensor, uniform: Tensor) -> Tensor:
    """Where `uniform` (...) falls in each row of `chances` (..., outcomes). For short rows it beats `multinomial`."""
    left, chosen = uniform.to(chances.dtype, copy=True), torch.zeros_like(uniform, dtype=torch.int64)
    for chance in chances.unbind(-1)[:-1]:
        chosen += left.sub_(chance) >= 0
    return chosen


def sum_by(indices: Tensor, amounts: Tensor | None, *shape: int) -> Tensor:
    """Sum `amounts`, or count, by `indices` (..., agents) into a flattened table of `shape`: (..., *shape)."""
    totals = torch.zeros(*indices.shape[:-1], math.prod(shape), dtype=torch.float64, device=indices.device)
    totals.scatter_add_(-1, indices, totals.new_ones(()).expand_as(indices) if amounts is None else amounts)
    return totals.unflatten(-1, shape)


class Mover:
    """Draws where single agents start and go."""

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator
        self._last: tuple[Moves | None, SparseMoves | None] = None, None

    def move(self, moves: Moves, pairs: Tensor) -> Tensor:
        """The next states of `pairs` (..., agents), each of which is a state times the actions, plus an action."""
        if isinstance(moves, EachMoves):
            each = zip(moves.tables, pairs.unbind(moves.axis), strict=True)
            return torch.stack([self.move(*one) for one in each], moves.axis)
        last, outcomes = self._last
        if moves is not last or outcomes is None:
            outcomes = moves if isinstance(moves, SparseMoves) else moves.outcomes()
            self._last = moves, outcomes
        chosen = self.choose(torch.embedding(outcomes.chances.flatten(0, 1), pairs))
        return outcomes.arrivals.take(pairs * outcomes.arrivals.shape[-1] + chosen)

    def draw(self, shares: Tensor, count: int) -> Tensor:
        """`count` states from each row of `shares`."""
        drawn = shares.flatten(0, -2).multinomial(count, replacement=True, generator=self.generator)
        return drawn.view(*shares.shape[:-1], count)

    def choose(self, chances: Tensor) -> Tensor:
        return choose(chances, torch.rand(chances.shape[:-1], generator=self.generator, device=chances.device))
