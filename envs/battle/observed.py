"""A battle rebuilt from one army's PettingZoo observations, so that the engine's own sensor can read it."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mfrl.envs.battle.board import VIEW_CELLS, WALL, Board
from mfrl.envs.battle.numba_kernels import NumbaKernels
from mfrl.envs.battle.scenario import ARMIES, VIEW_RADIUS, VIEW_SIDE, Unit
from mfrl.envs.battle.sensor import BattleSensor, Sight
from mfrl.envs.battle.settings import LARGEST_MAP, Senses
from mfrl.envs.battle.views import channel_count
from mfrl.envs.checks import InputError
from mfrl.envs.worlds import Neighbourhood

Army = dict[str, NDArray]


class ObservedBattle:
    """Holds the walls seen so far, and each agent's last action."""

    def __init__(self, units: Sequence[Unit], senses: Senses, neighbourhood: Neighbourhood | None, size: int) -> None:
        if not isinstance(size, int | np.integer) or not 3 <= size <= LARGEST_MAP:
            raise InputError(f"map_size={size!r}: it should be a whole number from 3 to {LARGEST_MAP}")
        self.board = board = Board(units, np.zeros((size, size), bool), torch.device("cpu"))
        self.sensor = BattleSensor(board, NumbaKernels(board), senses, neighbourhood, lambda: self._sight)
        self.extra = senses.view == "magent2"
        self.groups = {
            army + unit.name: index for index, (army, unit) in enumerate((a, u) for a in ARMIES for u in units)
        }
        self.channels = [channel_count(board, True, self.extra, len(unit.actions)) for unit in board.units * 2]
        self.last_actions: dict[str, int] = {}

    def _group(self, agent: str) -> int:
        group = self.groups.get(str(agent).rpartition("_")[0])
        if group is None:
            raise InputError(
                f"agent {agent!r}: this policy plays agents named {', '.join(f'{g}_N' for g in self.groups)}"
            )
        return group

    def armies(self, observations: Mapping[str, NDArray]) -> list[Army]:
        """`observations` by army, if any has some: neither may profit from what the other sees."""
        armies: list[Army] = [{}, {}]
        for agent, view in observations.items():
            group = self._group(agent)
            if np.shape(view) != (VIEW_SIDE, VIEW_SIDE, self.channels[group]):
                raise InputError(
                    f"the observation of {agent} has shape {np.shape(view)}, not (13, 13, {self.channels[group]}): "
                    "make the environment with **policy.env_options"
                )
            armies[group // len(self.board.units)][agent] = view
        return [army for army in armies if army]

    def show(self, army: Army) -> tuple[Tensor, Tensor]:
        """Make `army`'s observations the sensor's sight. Returns which slots are theirs (1, N), and each one's army."""
        board, count = self.board, len(army)
        own_group = np.array([self._group(agent) for agent in army])
        views = np.zeros((count, VIEW_SIDE, VIEW_SIDE, max(self.channels)), np.float32)
        for row, view in zip(views, army.values(), strict=True):
            row[..., : view.shape[2]] = view
        cells = views.reshape(count, VIEW_CELLS, -1)
        last_two = np.array(self.channels)[own_group, None] + [-2, -1]
        place = np.take_along_axis(cells[:, 0], last_two, 1) * board.size
        if np.abs(place - place.round()).max() > 0.01 or place.min() < 0.5 or place.max() > board.size - 1.5:
            raise InputError(f"these observations are not of a map of {board.size}: check policy.reset(map_size=...)")
        x, y = torch.from_numpy(place.round().astype(np.int64)).T
        own_cell = board.cell(x, y).numpy()

        rows, columns = np.divmod(np.arange(VIEW_CELLS), VIEW_SIDE)
        around = own_cell[:, None] + (rows - VIEW_RADIUS) * board.width + columns - VIEW_RADIUS
        board.terrain.numpy()[around[cells[..., 0] > 0]] = WALL
        viewer, spot, rank = np.nonzero(cells[..., 1 : 1 + 3 * board.groups : 3])
        seen_cell, first = np.unique(around[viewer, spot], return_index=True)
        first = first[~np.isin(seen_cell, own_cell)]
        viewer, spot, rank = viewer[first], spot[first], rank[first]

        # An agent that fell in the last step no longer sees itself.
        cell = np.concatenate([own_cell, around[viewer, spot]])
        centre = cells[:, VIEW_CELLS // 2]
        present = np.concatenate([(centre[:, 1] > 0), np.ones(len(first), bool)])
        group = torch.from_numpy(np.concatenate([own_group, (own_group[viewer] + rank) % board.groups]))
        health = np.concatenate([centre[:, 2], cells[viewer, spot, 2 + 3 * rank]])
        action = board.stay[group]
        action[:count] = torch.tensor(
            [self.last_actions.get(*pair) for pair in zip(army, action.tolist(), strict=False)]
        )
        minimaps = np.roll(cells[0, :, 3 : 1 + 3 * board.groups : 3].T, own_group[0], 0)
        minimaps[:, board.block(x[0], y[0])] -= 1
        # Taking the 1 off again rounds a small share coarsely, so prefer a viewer in another block.
        elsewhere = int((board.block(x, y) != board.block(x[0], y[0])).int().argmax())
        if elsewhere:
            block = int(board.block(x[0], y[0]))
            minimaps[:, block] = np.roll(cells[elsewhere, block, 3 : 1 + 3 * board.groups : 3], own_group[elsewhere])

        def full_views() -> Tensor:
            return torch.from_numpy(np.pad(views, [(0, len(first)), (0, 0), (0, 0), (0, 0)]))[None]

        cell_, present_, health_, minimaps_ = (
            torch.from_numpy(part)[None] for part in (cell, present, health, minimaps)
        )
        self._sight = Sight(cell_, present_, group, health_, action[None], minimaps_, full_views)
        return (torch.arange(len(cell)) < count)[None], board.army[group]

    def remember(self, army: Army, actions: Tensor) -> dict[str, int]:
        chosen = dict(zip(army, actions[0].tolist(), strict=False))
        self.last_actions |= chosen
        return chosen
