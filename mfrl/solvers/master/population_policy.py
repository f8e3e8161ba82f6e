"""A policy that reads the population, whether a solver or a learner made it."""

from numbers import Integral

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mfrl.core.errors import InputError
from mfrl.games import HorizonGame
from mfrl.games.validation import as_tensor, population_tensor
from mfrl.solvers.horizon.flow import Decide


class PopulationPolicy(nn.Module):
    """A policy for every population of a game with a horizon. Get one from `load`, or as a solution's `master`.

    `policy(population, t)` takes shares (..., states), and gives the chance of each action (..., states, actions).
    With several populations, their axis comes before the states. With common noise, the shock is a third argument.
    """

    def __init__(self, times: int, states: int, actions: int, populations: tuple[int, ...], shocks: int) -> None:
        super().__init__()
        self.shape, self.populations, self.shocks = (times, states, actions), populations, shocks

    def decisions(self) -> Decide:
        """The policy as it is now, for many unchecked calls. It answers in float64, where the population is."""
        raise NotImplementedError

    def forward(self, population: Tensor | ArrayLike, t: int, shock: int | None = None) -> Tensor:
        """The chance of each action (..., states, actions) at time `t`, among `population` (..., states)."""
        given, (times, states, _) = as_tensor(population, None, "the population"), self.shape
        if shock is not None and not self.shocks:
            raise InputError(f"shock={shock!r}: this policy is for a game with no common noise")
        shocks = torch.tensor(_index("shock", shock, self.shocks - 1)) if self.shocks else None
        shape = (*self.populations, states)
        shares = population_tensor(given, (*given.shape[: -len(shape)], *shape), "the population")
        chances = self.decisions()(_index("t", t, times - 1), shares, shocks)
        return chances.to(given.dtype) if given.is_floating_point() else chances

    def require_fit(self, game: HorizonGame) -> None:
        """Raise an `InputError` unless this policy was made for a game of the same sizes as `game`."""
        sizes = {
            "(times, states, actions)": (self.shape, (game.horizon + 1, game.states, game.actions)),
            "an axis of populations": (self.populations, game.shape[:-2]),
            "shocks": (self.shocks, game.noise.shocks if game.noise else 0),
        }
        for name, (own, games) in sizes.items():
            if own != games:
                raise InputError(f"the master policy is for {name} = {own}; the game has {games}")


def _index(name: str, value: object, most: int) -> int:
    if not (isinstance(value, Integral | Tensor) and 0 <= int(value) <= most and value == int(value)):
        raise InputError(f"{name}={value!r}: it should be a whole number from 0 to {most}")
    return int(value)
