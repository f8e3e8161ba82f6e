"""Where the armies are, from the minimap, and so which way each agent faces."""

import math

import torch
from torch import Tensor

from mfrl.envs.battle.board import VIEW_CELLS, Board
from mfrl.envs.battle.egocentric import FLIP_X, FLIP_Y, HEADINGS, SWAP
from mfrl.envs.battle.scenario import VIEW_SIDE

HALF_WAY = 8.0  # the distance, in cells, that reads as one half: no map is too large for the network's inputs
WAVES = 4


class Bearings:
    def __init__(self, board: Board, landmarks: bool) -> None:
        """With `landmarks`, the map has walls worth knowing, so agents keep their army's frame and sense position."""
        self.board, self.landmarks = board, landmarks
        self.features = 8 + 4 * WAVES * landmarks
        block = torch.arange(VIEW_CELLS, device=board.device)
        blocks = torch.stack([block % VIEW_SIDE, block // VIEW_SIDE], 1).float()
        first = blocks * board.block_size
        centres = (first.clamp(min=1) + (first + board.block_size - 1).clamp(max=board.size - 2)) / 2
        moments = torch.cat([centres, torch.ones_like(centres[:, :1])], 1)  # (169, 3)
        # One product gives, for each block, a mean of positions that the nearest dominate, and last the plain mean.
        nearness = (0.5 + (blocks[:, None] - blocks).square().sum(2)) ** -4
        weights = torch.cat([nearness, torch.ones_like(nearness[:, :1])], 1)
        self.moments = (weights[..., None] * moments[:, None]).flatten(1)  # (169, 170 * 3)
        angles = torch.arange(HEADINGS, device=board.device) * (2 * math.pi / HEADINGS)
        self.directions = torch.stack([angles.cos(), angles.sin()]).mul(64).round()  # whole, so that sums are exact
        self.waves = math.pi / board.size * 2.0 ** torch.arange(WAVES, device=board.device)

    def read(self, cell: Tensor, army: Tensor, minimaps: Tensor, sightings: Tensor) -> tuple[Tensor, Tensor]:
        """Each agent's frame (W, N), and bearings in that frame, float32 (features, W, N), between -1 and 1.

        `army` is (N,), `minimaps` (W, G, 169), and `sightings` (W, N, 16) the visible enemies by direction.
        """
        column, row = self.board.position(cell)
        moments = (minimaps.unflatten(1, (2, -1)).sum(2) @ self.moments).view(len(cell), -1, 3)
        means = (moments[..., :2] / moments[..., 2:].clamp(min=1e-30)).permute(2, 0, 1)  # (2, W, 2 * 170)
        own, enemy = army * (VIEW_CELLS + 1), (1 - army) * (VIEW_CELLS + 1)
        places = enemy + self.board.block(column, row), enemy + VIEW_CELLS, own + VIEW_CELLS
        index = torch.stack([place.expand_as(cell) for place in places])  # nearest enemies, all enemies, own army
        to = means[:, None].expand(-1, 3, -1, -1).gather(3, index.expand(2, -1, -1, -1))
        x, y = to[0] - column, to[1] - row  # (3, W, N)

        seen = (self.directions @ sightings.flatten(0, 1).float().T).view(2, *cell.shape)
        sees = (seen[0] != 0) | (seen[1] != 0)
        x[0], y[0] = torch.where(sees, seen[0], x[0]), torch.where(sees, seen[1], y[0])
        if self.landmarks:
            flip_x = flip_y = (army == 1).expand_as(cell)
            swap = torch.zeros_like(sees)
        else:
            flip_x, flip_y, swap = x[0] < 0, y[0] < 0, y[0].abs() > x[0].abs()
        x, y = torch.where(flip_x, -x, x), torch.where(flip_y, -y, y)
        x, y = torch.where(swap, y, x), torch.where(swap, x, y)

        length = (x * x + y * y).sqrt()
        unseen_distance = ~sees * length[0] / (length[0] + HALF_WAY)
        length[0] += 1e-6
        length[1:] += HALF_WAY
        bearings = [x / length, y / length, torch.stack([sees, unseen_distance])]
        if self.landmarks:
            position = torch.stack([column, row])
            phase = self.waves[:, None, None, None] * torch.where(flip_x, self.board.size - 1 - position, position)
            bearings += [phase.sin().flatten(0, 1), phase.cos().flatten(0, 1)]
        return FLIP_X * flip_x + FLIP_Y * flip_y + SWAP * swap, torch.cat(bearings)
