"""Networks on continuous states."""

import math

import torch
from torch import Tensor, nn

from mfrl.games import ContinuousGame

HARMONICS = 4


class StateNetwork(nn.Module):
    """(n, dimensions) -> (n, outputs). A few sines and cosines of each axis let a small network bend quickly."""

    frequencies: Tensor

    def __init__(self, game: ContinuousGame, hidden: int, outputs: int) -> None:
        super().__init__()
        # Between walls the period is 2, so that the two ends can differ.
        self.register_buffer("frequencies", torch.arange(1, HARMONICS + 1) * (math.tau if game.periodic else math.pi))
        self.body = nn.Sequential(
            nn.Linear(2 * HARMONICS * game.dimensions, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()
        )
        self.head = nn.Parameter(torch.zeros(hidden + 1, outputs))  # so a policy starts uniform, and a value at zero

    def features(self, states: Tensor) -> Tensor:
        """What the linear head reads: the last hidden layer and a constant, (n, hidden + 1)."""
        angles = (states[..., None] * self.frequencies).flatten(1)
        return nn.functional.pad(self.body(torch.cat([angles.cos(), angles.sin()], dim=-1)), (0, 1), value=1.0)

    def forward(self, states: Tensor) -> Tensor:
        return self.features(states) @ self.head
