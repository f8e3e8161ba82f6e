"""Scripted armies. They act on what each agent observes, as a learner does."""

import numpy as np
import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.parts import register
from mfrl.envs.battle.board import VIEW_CELLS
from mfrl.envs.battle.engine import Battle
from mfrl.envs.battle.scenario import VIEW_RADIUS, VIEW_SIDE
from mfrl.players.base import Player

BLOCK_STRIDE = 4  # `rush` takes the minimap's blocks to be this many cells apart, on any map
FAR = 2**14
CHUNK = 2**16  # agents at a time, which bounds memory


@register("random")
class Random(Player):
    reads_worlds_view = sees_rewards = False

    def act(self, mine: Tensor) -> Tensor:
        return self.worlds.random_actions(self.random)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.random, device=self.worlds.device)


@register("hold")
class Hold(Random):
    """Strikes the weakest enemy in range."""

    closes_in = False

    def __init__(self, battle: Battle, random: torch.Generator) -> None:
        super().__init__(battle, random)
        if battle.family != Battle.family:
            raise InputError(f"{self.label()} plays only battles")
        self.battle, device = battle, battle.device
        spots = np.stack(np.divmod(np.arange(VIEW_CELLS), VIEW_SIDE)[::-1], 1)  # (169, 2) as (x, y)

        def squared_gaps(targets: np.ndarray, moves: np.ndarray) -> Tensor:
            gaps = ((targets[..., None, :, :] - moves[:, None]) ** 2).sum(-1)
            return torch.tensor(gaps, dtype=torch.int16, device=device)

        self.tables = []  # by unit type
        for unit in battle.scenario.units:
            moves = np.array(unit.moves)
            places = torch.tensor((np.array(unit.actions) + VIEW_RADIUS) @ [1, VIEW_SIDE], device=device)
            to_cells = squared_gaps(spots - VIEW_RADIUS, moves)  # (moves, 169)
            to_blocks = squared_gaps(BLOCK_STRIDE * (spots - spots[:, None]), moves)  # (own block, moves, 169)
            self.tables.append((places[: len(moves)], places[len(moves) :], to_cells, to_blocks))

    def act(self, mine: Tensor) -> Tensor:
        battle = self.battle
        actions = torch.zeros_like(battle.state.action)
        minimaps = battle.minimaps() if self.closes_in else None
        for group in range(battle.board.groups):
            for viewers in (mine & (battle.group == group)).view(-1).nonzero()[:, 0].split(CHUNK):
                if len(viewers):
                    actions.view(-1)[viewers] = self._act(viewers, group, minimaps)
        return actions

    def _act(self, viewers: Tensor, group: int, minimaps: Tensor | None) -> Tensor:
        board = self.battle.board
        types = len(board.units)
        moves, attacks, to_cells, to_blocks = self.tables[group % types]
        enemies = [other for other in range(board.groups) if other // types != group // types]
        channels = [1 + 2 * ((other - group) % board.groups) for other in enemies]
        arrays = self.battle.arrays
        view = arrays.tensor(self.battle.views.of(arrays.native(viewers))).flatten(1, 2)  # (V, 169, C)

        around = view[:, attacks]
        health = [
            torch.where(around[..., channel] > 0, around[..., channel + 1] * board.full_health[other], torch.inf)
            for channel, other in zip(channels, enemies, strict=True)
        ]
        lowest, weakest = torch.stack(health).amin(0).min(1)
        actions = torch.where(lowest.isfinite(), len(moves) + weakest, board.stay[group])
        if minimaps is None:
            return actions

        free = lowest.isinf().nonzero()[:, 0]
        seen = torch.stack([view[..., channel] > 0 for channel in channels]).any(0)[free]
        gaps = _nearest(to_cells, seen)
        blind = (gaps[:, 0] >= FAR).nonzero()[:, 0]
        gaps[blind] = self._by_minimap(viewers[free[blind]], minimaps[:, enemies], to_blocks)
        around = view[free[:, None], moves]
        blocked = around[..., 0] + around[..., 1::2].sum(2) > 0
        blocked[:, board.stay[group]] = False
        cost = torch.where(gaps >= FAR, 0, gaps.sqrt() + 99 * blocked)  # with no target, any move will do
        actions[free] = (cost + 0.1 * self._uniform(*cost.shape)).argmin(1)
        return actions

    def _by_minimap(self, viewers: Tensor, minimaps: Tensor, to_blocks: Tensor) -> Tensor:
        """Reads the minimap as an agent must: the first block at 1 or more is taken for its own."""
        battle = self.battle
        present = minimaps.sum(2).round().sum(1, keepdim=True).clamp(min=1)
        shares = (minimaps.sum(1) / present)[viewers // len(battle.group)]
        block = battle.board.block(*battle.board.position(battle.state.cell.view(-1)[viewers]))
        shares.scatter_add_(1, block[:, None], torch.ones_like(shares[:, :1]))
        own = (shares >= 1).to(torch.uint8).argmax(1)
        return _nearest(to_blocks[own], (shares > 0) & (shares != 1))


@register("rush")
class Rush(Hold):
    """With no enemy in range, it closes in."""

    closes_in = True


def _nearest(squared_gaps: Tensor, targets: Tensor) -> Tensor:
    """(V, moves): the squared gap from each move to the nearest of `targets` (V, 169), or FAR and more."""
    return (squared_gaps + (~targets).to(torch.int16)[:, None] * FAR).amin(2)
