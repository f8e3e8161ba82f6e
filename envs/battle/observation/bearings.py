"""Where the armies are, from the minimap, and so which way each agent faces."""

import math
from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from numpy.typing import NDArray
from torch import Tensor

from mfrl.core.jit import at, leaf, root, single, where
from mfrl.core.products import Table
from mfrl.envs.battle.observation.egocentric import FLIP_X, FLIP_Y, HEADINGS, SWAP, UNIT
from mfrl.envs.battle.rules.board import VIEW_CELLS, Board, VisibleState, block, position
from mfrl.envs.battle.rules.scenario import VIEW_SIDE

HALF_WAY = 8.0  # the distance, in cells, that reads as one half: no map is too large for the network's inputs
ALMOST_ZERO, LEAST_WEIGHT = 1e-6, 1e-30
BEARINGS, WAVES = 8, 4


class Bearings:
    def __init__(self, board: Board, landmarks: bool, one_by_one: bool) -> None:
        """With `landmarks`, the map has walls worth knowing, so agents keep their army's frame and sense position."""
        self.board, self.landmarks, self.one_by_one = board, landmarks, one_by_one
        self.features = BEARINGS + 4 * WAVES * landmarks
        index = torch.arange(VIEW_CELLS, device=board.device)
        blocks = torch.stack([index % VIEW_SIDE, index // VIEW_SIDE], 1).float()
        first = blocks * board.block_size
        centres = (first.clamp(min=1) + (first + board.block_size - 1).clamp(max=board.size - 2)) / 2
        moments = torch.cat([centres, torch.ones_like(centres[:, :1])], 1)  # (169, 3)
        # One product gives, for each block, a mean of positions that the nearest dominate, and last the plain mean.
        nearness = (0.5 + (blocks[:, None] - blocks).square().sum(2)) ** -4
        weights = torch.cat([nearness, torch.ones_like(nearness[:, :1])], 1)
        self.moments = (moments[..., None] * weights[:, None]).flatten(1)  # (169, 3 * 170)
        self._table: Any = Table(self.moments.numpy()) if one_by_one else None
        angles = torch.arange(HEADINGS, device=board.device) * (2 * math.pi / HEADINGS)
        self.directions = torch.stack([angles.cos(), angles.sin()]).mul(64).round()  # whole, so that sums are exact
        self.waves = math.pi / board.size * 2.0 ** torch.arange(WAVES, device=board.device)

    def read(self, seen: VisibleState, looks: Tensor, sightings: Tensor, out: Tensor, first: int) -> Tensor:
        """Returns each agent's frame (W, N), and writes its bearings in that frame into `out` from column `first`.

        `sightings` (W, N, 16) has the visible enemies by direction. `out` is int8 (W, N, features).
        """
        board, cell, army = self.board, seen.cell, self.board.army[seen.group]
        shares = seen.minimaps.unflatten(1, (2, -1)).sum(2).flatten(0, 1)  # (W * 2, 169), and mostly zero
        moments = torch.from_numpy(self._table.product(shares.numpy())) if self.one_by_one else shares @ self.moments
        sums, weight = moments.view(len(cell), 2, 3, -1).split([2, 1], 2)
        means = sums / weight.clamp(min=LEAST_WEIGHT)  # (W, army, x or y, 170)
        heading = (self.directions @ sightings.flatten(0, 1).float().T).view(2, *cell.shape)
        sizes = board.width, board.block_size, self.landmarks
        if self.one_by_one:
            frame = torch.zeros_like(cell)
            _each(*(part.numpy() for part in (looks, army, cell, heading, means, frame, out)), first, *sizes)
        else:
            world = torch.arange(len(cell), device=cell.device)[:, None]
            frame, bearings = _bearings(world, army.expand_as(cell), cell, heading[0], heading[1], means, *sizes)
            out[..., first : first + BEARINGS] = (torch.stack(bearings, 2) * UNIT).round()
        if self.landmarks:
            place = torch.stack(board.position(cell))
            phase = self.waves[:, None, None, None] * torch.where(army == 1, board.size - 1 - place, place)
            waves = torch.cat([phase.sin().flatten(0, 1), phase.cos().flatten(0, 1)])
            out[..., first + BEARINGS : first + self.features] = (waves * UNIT).round().permute(1, 2, 0)
        return frame


@register_jitable
def _towards(means: Any, world: Any, army: Any, place: Any, here: tuple[Any, Any]) -> tuple[Any, Any]:
    return means[world, army, 0, place] - here[0], means[world, army, 1, place] - here[1]


@register_jitable
def _turned(x: Any, y: Any, flip_x: Any, flip_y: Any, swap: Any, margin: Any) -> tuple[Any, Any, Any]:
    """Over the length and a `margin`; and the length."""
    x, y, length = where(flip_x, -x, x), where(flip_y, -y, y), root(x * x + y * y)
    whole = single(length + margin)
    return where(swap, y, x) / whole, where(swap, x, y) / whole, length


@register_jitable
def _bearings(
    world: Any, army: Any, cell: Any, seen_x: Any, seen_y: Any, means: Any, width: int, block_size: int, fixed: bool
) -> tuple[Any, tuple[Any, ...]]:
    """For one agent, or for tensors of them: its frame, and numbers between -1 and 1."""
    column, row = position(cell, width)
    enemy, here = 1 - army, (single(column), single(row))
    x, y = _towards(means, world, enemy, block(column, row, block_size), here)  # the nearest enemies
    sees = (seen_x != 0) | (seen_y != 0)
    x, y = where(sees, seen_x, x), where(sees, seen_y, y)
    flip_x, flip_y = (army == 1, army == 1) if fixed else (x < 0, y < 0)
    swap = (abs(y) > abs(x)) & (not fixed)

    near_x, near_y, distance = _turned(x, y, flip_x, flip_y, swap, ALMOST_ZERO)
    x, y = _towards(means, world, enemy, VIEW_CELLS, here)
    enemy_x, enemy_y, _ = _turned(x, y, flip_x, flip_y, swap, HALF_WAY)
    x, y = _towards(means, world, army, VIEW_CELLS, here)
    own_x, own_y, _ = _turned(x, y, flip_x, flip_y, swap, HALF_WAY)
    unseen = single(~sees) * distance / single(distance + HALF_WAY)
    frame = FLIP_X * flip_x + FLIP_Y * flip_y + SWAP * swap
    return frame, (near_x, enemy_x, own_x, near_y, enemy_y, own_y, single(sees), unseen)


@leaf
def _each(
    looks: NDArray, army: NDArray, cell: NDArray, heading: NDArray, means: NDArray, frame: NDArray, out: NDArray,
    first: int, width: int, block_size: int, fixed: bool,
) -> None:  # fmt: skip
    for world in range(len(cell)):
        for agent in range(len(army)):
            if looks[world, agent]:
                x, y = heading[0, world, agent], heading[1, world, agent]
                frame[world, agent], bearings = _bearings(
                    world, army[agent], cell[world, agent], x, y, means, width, block_size, fixed
                )
                for index in range(BEARINGS):
                    out[world, agent, at(first + index)] = np.rint(bearings[index] * UNIT)
