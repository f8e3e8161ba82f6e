"""What learners see of a battle. All of it follows from an army's own observations and actions."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mfrl.envs.battle.board import VIEW_CELLS, Board, Tally
from mfrl.envs.battle.compass import Compass
from mfrl.envs.battle.frames import FRAMES, HEALTH_LEVELS, Frames
from mfrl.envs.battle.numba_kernels import NumbaKernels
from mfrl.envs.battle.scenario import VIEW_RADIUS, VIEW_SIDE
from mfrl.envs.battle.settings import Senses
from mfrl.envs.battle.tensor_kernels import TensorKernels
from mfrl.envs.battle.views import channel_count
from mfrl.envs.worlds import Neighbourhood, Sensor, Spec

UNIT = 64  # the byte that stands for 1


class Sight(NamedTuple):
    """The agents on the map: all of them in the engine, or those that one army can see."""

    cell: Tensor  # int64 (W, N)
    alive: Tensor  # bool (W, N)
    group: Tensor  # int64 (N,)
    health: Tensor  # float32 (W, N), as a share of full health
    action: Tensor  # int64 (W, N), the last one
    minimaps: Tensor  # float32 (W, G, 169)
    full_views: Callable[[], Tensor]  # (W, N, 13, 13, C), with the minimap and extra features


class BattleSensor(Sensor):
    """`look` supplies the sight; `read` fixes the frames that `census` and `actions` then use."""

    def __init__(
        self,
        board: Board,
        kernels: NumbaKernels | TensorKernels,
        senses: Senses,
        neighbourhood: Neighbourhood | None,
        look: Callable[[], Sight],
    ) -> None:
        self.board, self.kernels, self.senses, self.neighbourhood, self.look = (
            board,
            kernels,
            senses,
            neighbourhood,
            look,
        )
        frames, self.compass = Frames(board), Compass(board, bool(senses.landmarks))
        self._heading, self._view, self._targets = frames.heading(), frames.view(senses.detail), frames.targets()
        self._action_of = torch.from_numpy(frames.action_of).to(board.device).flatten(0, 1)  # (classes, choices)
        self._available = torch.from_numpy(frames.available).to(board.device)  # (G, choices)
        self._is_move = torch.arange(frames.choices, device=board.device) < len(frames.moves)

        types: list = []
        if neighbourhood:
            radius = neighbourhood.radius if neighbourhood.over == "neighbours" else VIEW_RADIUS
            self._census, types = frames.census(radius, neighbourhood.detailed)
        described = tuple(torch.from_numpy(population).float() for population in types)
        if senses.view == "magent2":
            layers = 1 + 3 * board.groups
            features = VIEW_CELLS * layers + channel_count(board, minimap=True, extra=True) - layers
            self.spec = Spec(features, frames.choices, described, image=(VIEW_SIDE, VIEW_SIDE, layers))
        else:
            features = self._view.width + self.compass.features + len(board.units)
            self._padding = -features % 8  # matrix units want a multiple of 8
            self.spec = Spec(features + self._padding, frames.choices, described, scale=1 / UNIT)

    def read(self) -> tuple[Tensor, Tensor]:
        self._sight = sight = self.look()
        group = sight.group.expand_as(sight.cell).contiguous()
        self._viewer = group * FRAMES
        if self.spec.image:
            views, layers = sight.full_views(), self.spec.image[2]
            observation = torch.cat([views[..., :layers].flatten(2), views[:, :, 0, 0, layers:]], 2)
        else:
            # Even the weakest agent stands out from an empty cell.
            strength = (32.5 + 95 * sight.health).long()
            sightings = self._tally(self._heading, group, torch.full_like(group, 127))
            self._viewer, own = self.kernels.run(
                self._bearings, sight.cell, sight.group, sight.health, sight.minimaps, sightings
            )
            observation = torch.cat([self._tally(self._view, group, strength), own], 2)
        allowed = self._available[sight.group].expand(len(group), -1, -1)
        if self.senses.mask_attacks:
            targets = self._tally(self._targets, group, torch.ones_like(group))
            allowed = allowed & (targets.bool() | self._is_move)
        return observation, allowed

    def _bearings(
        self, cell: Tensor, group: Tensor, health: Tensor, minimaps: Tensor, sightings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each viewer's class (W, N), and what it knows of itself and the armies, int8 (W, N, features)."""
        types = len(self.board.units)
        frame, bearings = self.compass.read(cell, group // types, minimaps, sightings)
        unit = group % types == torch.arange(1, types, device=group.device)[:, None, None]
        own = [
            bearings,
            3.9 * health[None] - 1.95,
            unit.expand(-1, *cell.shape),
            health.new_zeros(self._padding, *cell.shape),
        ]
        return group * FRAMES + frame, (torch.cat(own) * UNIT).round().to(torch.int8).permute(1, 2, 0).contiguous()

    def _tally(self, tally: Tally, kind: Tensor, value: Tensor) -> Tensor:
        return self.kernels.tally(tally, self._sight.cell, self._sight.alive, self._viewer, kind, value)

    def census(self, choices: Tensor | None = None) -> Tensor:
        sight = self._sight
        if not self.neighbourhood:
            return sight.cell.new_empty(*sight.cell.shape, 0, dtype=torch.int8)
        kind = sight.group * self.board.actions + (sight.action if choices is None else self.actions(choices))
        if self.neighbourhood.detailed:
            kind = kind * HEALTH_LEVELS + (sight.health > 0.55)  # between the healths that whole hits leave
        if self.neighbourhood.over == "neighbours":
            return self._tally(self._census, kind, torch.ones_like(kind))
        columns = self._census.columns[:, 0, :-1].long()  # (classes, kinds): the same at every offset
        present = sight.alive.float()
        by_kind = present.new_zeros(len(kind), columns.shape[1]).scatter_add_(1, kind, present)
        in_column = (columns[..., None] == torch.arange(self._census.width, device=kind.device)).float()
        by_class = torch.einsum("wk,ckv->wcv", by_kind, in_column)
        world = torch.arange(len(kind), device=kind.device)[:, None]
        return (by_class[world, self._viewer] - in_column[self._viewer, kind]) * present[..., None]

    def actions(self, choices: Tensor) -> Tensor:
        return self._action_of.take(self._viewer * self.spec.actions + choices)
