"""What the agents of a mean-field game see. Shapes: P populations, S states, A actions."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings
from mfrl.envs.observers import Inputs, Neighbourhood, Observation, Observer, Spec
from mfrl.envs.worlds import Chooser
from mfrl.games import Grid, HorizonGame
from mfrl.games.grid import harmonics
from mfrl.games.sampling import sum_by

MOST_ONE_HOT = 64  # states, or times. More are told apart by sines and cosines alone


class Outline(Settings):
    """All that a policy keeps of its game, so that it opens without the game's code."""

    grid: tuple[PositiveInt, ...]
    periodic: bool
    populations: tuple[PositiveInt, ...]  # their axis, if the game's tables have one
    actions: PositiveInt
    horizon: NonNegativeInt
    shocks: NonNegativeInt
    barred: list[NonNegativeInt]  # indices into (P, S, A), flat
    lam: NonNegativeFloat

    @classmethod
    def of(cls, game: HorizonGame) -> Self:
        barred = (game.uniform_policy() == 0).flatten().nonzero()[:, 0].tolist()
        return cls(
            grid=game.grid.shape, periodic=game.grid.periodic, populations=game.shape[:-2], actions=game.actions,
            horizon=game.horizon, shocks=game.noise.shocks if game.noise else 0, barred=barred, lam=game.lam,
        )  # fmt: skip

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """How many populations, states, times and shocks an agent can find itself in."""
        return math.prod(self.populations), math.prod(self.grid), self.horizon + 1, max(self.shocks, 1)

    def allowed(self) -> Tensor:
        """bool (P * S, A)."""
        flags = torch.ones(math.prod(self.sizes[:2]) * self.actions, dtype=torch.bool)
        return flags.index_fill_(0, torch.tensor(self.barred, dtype=torch.int64), False).view(-1, self.actions)


class Situation(NamedTuple):
    place: Tensor  # int64 (W, N): each agent's population times S, plus its state
    time: Tensor  # int64 (W,)
    shock: Tensor  # int64 (W,)
    shares: Tensor  # (W, P * S): of each population, the share in each state


class GameObservation(Observation):
    def __init__(self, features: Tensor, action_mask: Tensor, shares: Tensor) -> None:
        super().__init__(features, action_mask)
        self._shares, self._agents = shares, features.shape[1]

    def neighbours(self, rows: Tensor, wave: int = 0) -> Tensor:
        return self._shares.index_select(0, rows // self._agents)

    def announce(self, rows: Tensor, choices: Tensor) -> None:
        pass


class GameObserver(Observer):
    """An agent sees its population, its state, the time and the shock. A mean field reads the shares of the states."""

    def __init__(self, outline: Outline, neighbourhood: Neighbourhood | None, device: torch.device) -> None:
        if neighbourhood and (neighbourhood.this_step or neighbourhood.iterations > 1):
            raise InputError(
                "env=game takes no mean field of this step's choices, such as one with waves, since the policy would "
                "have no exact exploitability. Use algo.mean_field.kind=shares or learned_shares"
            )
        if neighbourhood and neighbourhood.over != "army":
            raise InputError(
                "env=game has no neighbours, only whole populations. Use algo.mean_field.kind=shares or "
                'learned_shares, or a mean field of your own that asks for Neighbourhood(over="army")'
            )
        populations, states, times, shocks = outline.sizes
        points = harmonics(Grid(outline.grid, outline.periodic).points().float(), outline.periodic)
        clock = harmonics(Grid((times,)).points().float(), periodic=False)
        self._of_place = _every_pair(torch.eye(populations), _with_one_hot(points)).to(device)
        self._of_moment = _every_pair(torch.eye(shocks), _with_one_hot(clock)).to(device)
        self.outline, self._allowed = outline, outline.allowed().to(device)
        self._shown = populations * states * bool(neighbourhood)
        features = self._of_place.shape[1] + self._of_moment.shape[1]
        types = (points,) * populations * bool(neighbourhood)
        self.spec = Spec(features, outline.actions, neighbour_types=types, lam=outline.lam)

    def observe(self, worlds: Any, among: Tensor | None = None) -> GameObservation:
        return self._observation(worlds.situation())

    def _observation(self, seen: Situation) -> GameObservation:
        times = self.outline.horizon + 1
        moment = self._of_moment[seen.shock * times + seen.time, None].expand(-1, seen.place.shape[1], -1)
        features = torch.cat([torch.embedding(self._of_place, seen.place), moment], 2)
        return GameObservation(features, self._allowed[seen.place], seen.shares[:, : self._shown].float())

    def in_every_place(self, t: int, shocks: Tensor, shares: Tensor) -> Inputs:
        """(B * P * S) rows: an agent in each place, among each of `shares` (B, P * S) with its `shocks` (B,)."""
        place = torch.arange(shares.shape[1], device=shares.device).expand_as(shares)
        seen = self._observation(Situation(place, torch.full_like(shocks, t), shocks, shares))
        return seen.inputs(torch.arange(shares.numel(), device=shares.device))


class RemotePopulation:
    """Rebuilt from the observations of `game_v0`, which together tell where the whole population is."""

    observer: Observer

    def __init__(self, outline: Outline, neighbourhood: Neighbourhood | None) -> None:
        self.outline, self.observer = outline, GameObserver(outline, neighbourhood, torch.device("cpu"))

    def act(self, observations: Mapping[str, Any], infos: Any, choose: Chooser) -> dict[str, int]:
        if not observations:
            return {}
        sizes, seen = self.outline.sizes, np.array([*observations.values()])
        if seen.shape[1:] != (len(sizes),) or seen.dtype.kind not in "iu" or ((seen < 0) | (seen >= sizes)).any():
            raise InputError(f"an observation should be a population, a state, a time and a shock, below {sizes}")
        team, state, time, shock = torch.from_numpy(seen).long().T
        place = (team * sizes[1] + state)[None]
        self._situation = Situation(place, time[:1], shock[:1], shares_of(place, *sizes[:2]).flatten(1))
        actions = choose(self.observer.observe(self), torch.ones_like(place, dtype=torch.bool), team, [*observations])
        return dict(zip(observations, actions[0].tolist(), strict=True))

    def situation(self) -> Situation:
        return self._situation


def shares_of(indices: Tensor, populations: int, size: int) -> Tensor:
    """float64 (W, P, size), from `indices` (W, N) into the last two axes, flat. Each row sums to 1."""
    counts = sum_by(indices, None, populations, size)
    return counts / counts.sum(-1, keepdim=True).clamp(min=1)


def _with_one_hot(rows: Tensor) -> Tensor:
    return torch.cat([rows, torch.eye(len(rows))], 1) if len(rows) <= MOST_ONE_HOT else rows


def _every_pair(outer: Tensor, inner: Tensor) -> Tensor:
    """A row of each side by side, for every pair of rows."""
    return torch.cat([outer.repeat_interleave(len(inner), 0), inner.repeat(len(outer), 1)], 1)
