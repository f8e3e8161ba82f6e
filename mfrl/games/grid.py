"""Where a game's states lie. Pictures and the master policy use it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.games.validation import as_tensor, check_counts, shaped_tensor

CLUSTERS, HARMONICS = 2, 4
DEVIATIONS = (0.03, 0.13)


@dataclass(frozen=True)
class Grid:
    """Where the states of a `HorizonGame` lie: they are the cells of an array of `shape`, in row-major order.

    If `periodic`, each axis wraps round. `walls` has a bool for each cell, which is true where nobody can stand.
    """

    shape: tuple[int, ...]
    periodic: bool = False
    walls: Tensor | None = None  # flat, or of `shape`

    def __post_init__(self) -> None:
        if not (isinstance(self.shape, tuple | list) and self.shape):
            raise InputError(f"a grid's shape should be a tuple of sizes, not {self.shape!r}")
        for size in self.shape:
            check_counts(size=size)
        if self.walls is not None:
            walls = as_tensor(self.walls, torch.bool, "walls").flatten().cpu()
            object.__setattr__(self, "walls", shaped_tensor(walls, (math.prod(self.shape),), None, "walls"))

    def cells(self) -> Tensor:
        """Each state's index along each axis: (states, dimensions)."""
        return torch.cartesian_prod(*map(torch.arange, self.shape)).view(-1, len(self.shape))

    def points(self) -> Tensor:
        """The states in the unit cube: (states, dimensions). Between walls they are the cells' centres."""
        return (self.cells().double() + (0 if self.periodic else 0.5)) / torch.tensor(self.shape)

    def shifted(self, offsets: Tensor) -> Tensor:
        """The state `offsets` (..., dimensions) away from each: (states, ...). An edge or a wall stops the move."""
        sizes, cells = torch.tensor(self.shape), self.cells()
        moved = cells[:, None] + offsets.reshape(-1, len(self.shape))
        moved = moved % sizes if self.periodic else moved.clamp(min=0).minimum(sizes - 1)
        strides = torch.tensor([math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))])
        states = (moved * strides).sum(-1)
        if self.walls is not None:
            states = torch.where(self.walls[states], torch.arange(len(cells))[:, None], states)
        return states.view(-1, *offsets.shape[:-1])

    def bells(self, centres: Tensor, deviations: Tensor) -> Tensor:
        """Bell curves with `centres` (..., dimensions) and `deviations` (...), as populations (..., states)."""
        offsets = self.points() - centres[..., None, :]
        if self.periodic:
            offsets -= offsets.round()
        logits = -offsets.square().sum(-1) / (2 * deviations[..., None] ** 2)
        return (logits if self.walls is None else logits.masked_fill(self.walls, -math.inf)).softmax(-1)

    def random_populations(self, count: int) -> Tensor:
        """Mixtures of two bell curves, with uniform centres, deviations and weights: (count, states)."""
        centres = torch.rand(count, CLUSTERS, len(self.shape), dtype=torch.float64)
        deviations = torch.empty(count, CLUSTERS, dtype=torch.float64).uniform_(*DEVIATIONS)
        first, second = self.bells(centres, deviations).unbind(1)
        return first.lerp(second, torch.rand(count, 1, dtype=torch.float64))


def harmonics(states: Tensor, periodic: bool, count: int = HARMONICS) -> Tensor:
    """(n, dimensions) -> (n, 2 * count * dimensions). A few sines and cosines let a small network bend quickly."""
    # Between walls the period is 2, so that the two ends can differ.
    frequencies = torch.arange(1, count + 1, device=states.device) * (math.tau if periodic else math.pi)
    angles = (states[..., None] * frequencies).flatten(1)
    return torch.cat([angles.cos(), angles.sin()], dim=-1)


def compass(dimensions: int) -> Tensor:
    """One cell back along each axis, no move, and one cell forward along each: (2 * dimensions + 1, dimensions)."""
    axes = torch.eye(dimensions, dtype=torch.int64)
    return torch.cat([-axes, axes.new_zeros(1, dimensions), axes])
