"""The Ising model as a game: agents on a torus pick a spin, action 0 for down and 1 for up."""

from typing import Literal

import numpy as np
import torch
from PIL import Image
from pydantic import Field, PositiveFloat
from torch import Tensor

from mfrl.envs.repeated.game import MeanActionSensor, RepeatedGame, RepeatedSettings
from mfrl.envs.worlds import KnownRewards, Neighbourhood, Sensor

COUPLING = 0.5
NEIGHBOURS = 4
COLOURS = np.array([(38, 70, 140), (244, 196, 78)], np.uint8)  # down, up
PICTURE_PIXELS = 400


class IsingSettings(RepeatedSettings):
    size: int = Field(20, ge=2, le=10_000)
    temperature: PositiveFloat = 0.8  # the rules have none: conf/tuning/ hands it to the learner's policy
    turns: Literal["checkerboard", "together"] = "checkerboard"


class Ising(RepeatedGame):
    team_names = ("spin",)

    def __init__(self, settings: IsingSettings, worlds: int, device: torch.device, seed: int | None) -> None:
        super().__init__(settings.size**2, 2, settings.max_cycles, worlds, device, seed)
        self.size = size = settings.size
        colour = checkerboard(size) if settings.turns == "checkerboard" else torch.zeros(size * size, dtype=torch.int64)
        self._turns = (colour == colour.unique()[:, None]).to(device)  # bool (colours, N)

    @property
    def acting(self) -> Tensor:
        return self._turns.index_select(0, self.cycle % len(self._turns)) & ~self.finished[:, None]

    def _around(self, actions: Tensor) -> list[Tensor]:
        """uint8 (W, N) each: the action of the neighbour above, below, to the left and to the right."""
        grid = actions.to(torch.uint8).unflatten(1, (self.size, self.size))
        return [grid.roll(shift, axis).flatten(1) for axis in (1, 2) for shift in (1, -1)]

    def _neighbours_up(self, actions: Tensor) -> Tensor:
        above, below, left, right = self._around(actions)
        return above + below + left + right

    def rewards(self) -> Tensor:
        return reward(self.last_action, self._neighbours_up(self.last_action))

    def count_neighbours(self, actions: Tensor) -> Tensor:
        return _census(self._neighbours_up(actions))

    def observe(self) -> Tensor:
        """float32 (W, N, 6): whether it is the agent's turn, its last action, and its four neighbours'."""
        return torch.stack([self.acting, self.last_action, *self._around(self.last_action)], 2).float()

    def order_parameter(self) -> Tensor:
        """float32 (W,): |up - down| / N."""
        return (2 * self.last_action.sum(1) / self.size**2 - 1).abs()

    def sensor(self, neighbourhood: Neighbourhood | None) -> Sensor:
        return IsingSensor(self, neighbourhood)

    def figures(self) -> dict[str, tuple[Tensor, Tensor | int]]:
        return {"play/order_parameter": (self.order_parameter().sum(), len(self.finished))}

    def picture(self) -> Image.Image:
        spins = self.last_action[0].view(self.size, self.size).cpu().numpy()
        return Image.fromarray(COLOURS[spins]).resize((PICTURE_PIXELS, PICTURE_PIXELS), Image.Resampling.NEAREST)


class IsingSensor(MeanActionSensor):
    def known_rewards(self) -> KnownRewards:
        """Either spin, beside none to four neighbours that are up."""
        device = self.game.device
        choice, up = torch.cartesian_prod(torch.arange(2, device=device), torch.arange(NEIGHBOURS + 1, device=device)).T
        census = _census(up) if self.neighbourhood else _census(up)[:, :0]
        return KnownRewards(torch.ones(len(up), 1, device=device), census, choice, reward(choice, up))


def reward(action: Tensor, neighbours_up: Tensor) -> Tensor:
    return COUPLING * (2.0 * action - 1) * (2.0 * neighbours_up - NEIGHBOURS)


def _census(neighbours_up: Tensor) -> Tensor:
    return torch.stack([NEIGHBOURS - neighbours_up, neighbours_up], -1)


def checkerboard(size: int) -> Tensor:
    """int64 (size * size,): colours such that no two neighbours match. An odd torus needs a third."""
    line, colours = torch.arange(size) % 2, 2 + size % 2
    line[-1] = colours - 1
    return ((line[:, None] + line) % colours).flatten()
