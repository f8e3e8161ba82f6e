"""A ring of cells: stay near the bar, and away from the crowd. Actions: left, stay, right."""

import torch
from pydantic import Field

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings
from mfrl.games.finite import FiniteGame, require_table_memory


class BeachBar(Settings):
    n: int = Field(ge=1)
    bar: int = Field(ge=0)
    slip: float = Field(ge=0, le=0.5)
    move_cost: float
    aversion: float
    gamma: float
    lam: float

    def build(self) -> FiniteGame:
        if self.bar >= self.n:
            raise InputError(f"game.bar={self.bar}: it should be a cell, from 0 to game.n - 1 = {self.n - 1}")
        require_table_memory(self.n, 3)
        cells, directions = torch.arange(self.n), torch.tensor([-1, 0, 1])
        offset = (cells - self.bar).abs().double()
        distance = torch.minimum(offset, self.n - offset) / (self.n / 2)
        alone = -distance[:, None] - self.move_cost * directions.abs().double()
        transitions = torch.zeros(self.n, 3, self.n, dtype=torch.float64)
        for slip, chance in ((-1, self.slip), (0, 1 - 2 * self.slip), (1, self.slip)):
            transitions[cells[:, None], torch.arange(3), (cells[:, None] + directions + slip) % self.n] += chance
        return FiniteGame(
            states=self.n,
            actions=3,
            reward=lambda population: alone - self.aversion * self.n * population[:, None],
            transitions=transitions,
            gamma=self.gamma,
            lam=self.lam,
        )
