"""Networks and embeddings on states in the unit cube."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from mfrl.games import ContinuousGame
from mfrl.games.grid import HARMONICS, harmonics
from mfrl.models.embeddings import CircularMoments, Embedding, Moments, Neural, RandomFeatures
from mfrl.solvers.config import FeatureSettings, LearnedSettings, RandomFeatureSettings

ENCODER_GAIN = 3.0  # a freshly initialised encoder is almost linear on inputs of unit size


def choose_embedding(
    settings: FeatureSettings, dimensions: int, periodic: bool
) -> tuple[Embedding, Callable[[Tensor], Tensor]]:
    """An embedding, and the map from states to the points that it takes."""

    def centred(states: Tensor) -> Tensor:
        return 2 * states - 1

    def in_space(states: Tensor) -> Tensor:
        """Roll each periodic axis into a unit circle, so that its two ends meet."""
        return harmonics(states, periodic, 1) if periodic else centred(states)

    point_size, stretch = (2 * dimensions, math.tau) if periodic else (dimensions, 2)
    if isinstance(settings, LearnedSettings):
        encoder = Neural(point_size, settings.size, settings.hidden, settings.layers)
        return encoder, lambda states: ENCODER_GAIN * in_space(states)
    if isinstance(settings, RandomFeatureSettings):
        return RandomFeatures(point_size, settings.size, stretch * settings.bandwidth), in_space
    if settings.name == "circular":
        return CircularMoments(dimensions, settings.size), lambda states: states if periodic else states / 2
    return Moments(dimensions, settings.size), centred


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
