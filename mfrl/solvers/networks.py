"""Networks on continuous states."""

import torch
from torch import Tensor, nn

from mfrl.games import ContinuousGame
from mfrl.solvers.features import HARMONICS, harmonics


class StateNetwork(nn.Module):
    """(n, dimensions) -> (n, outputs)."""

    def __init__(self, game: ContinuousGame, hidden: int, outputs: int) -> None:
        super().__init__()
        self.periodic = game.periodic
        self.body = nn.Sequential(
            nn.Linear(2 * HARMONICS * game.dimensions, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()
        )
        self.head = nn.Parameter(torch.zeros(hidden + 1, outputs))  # so a policy starts uniform, and a value at zero

    def features(self, states: Tensor) -> Tensor:
        """What the linear head reads: the last hidden layer and a constant, (n, hidden + 1)."""
        return nn.functional.pad(self.body(harmonics(states, self.periodic)), (0, 1), value=1.0)

    def forward(self, states: Tensor) -> Tensor:
        return self.features(states) @ self.head
