"""A battle rebuilt from one army's PettingZoo observations, so that the engine's own observer can read it."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.envs.battle.board import VIEW_CELLS, WALL, Board, VisibleState
from mfrl.envs.battle.numba_kernels import NumbaKernels
from mfrl.envs.battle.observer import BattleObserver
from mfrl.envs.battle.scenario import ARMIES, VIEW_RADIUS, VIEW_SIDE, Unit
from mfrl.envs.battle.settings import LARGEST_MAP, ObservationConfig
from mfrl.envs.battle.views import channel_count
from mfrl.envs.observers import Neighbourhood, Observer
from mfrl.envs.worlds import Chooser

Army = dict[str, NDArray]


class RemoteBattle:
    """Holds the walls seen so far, and each agent's last action."""

    def __init__(
        self, units: Sequence[Unit], config: ObservationConfig, neighbourhood: Neighbourhood | None, size: int | None
    ) -> None:
        if size is None:
            raise InputError("a battle policy needs the map's size: call policy.reset(map_size=...)")
        if not isinstance(size, int | np.integer) or not 3 <= size <= LARGEST_MAP:
            raise InputError(f"map_size={size!r}: it should be a whole number from 3 to {LARGEST_MAP}")
        self.board = board = Board(units, np.zeros((size, size), bool), torch.device("cpu"))
        self.observer: Observer = BattleObserver(board, NumbaKernels(board), config, neighbourhood)
        self.extra = config.view == "magent2"
        self.groups = {
            army + unit.name: index for index, (army, unit) in enumerate((a, u) for a in ARMIES for u in units)
        }
        self.channels = [channel_count(board, True, self.extra, len(unit.actions)) for unit in board.units * 2]
        self.last_actions: dict[str, int] = {}

    def act(self, observations: Mapping, infos: Mapping, choose: Chooser) -> dict[str, int]:
        actions: dict[str, int] = {}
        for army in self._armies(observations):
            mine, team = self._show(army)
            actions |= zip(army, choose(self.observer.observe(self, mine), mine, team)[0].tolist(), strict=False)
        self.last_actions |= actions
        return actions

    def visible_state(self, full_views: bool) -> VisibleState:
        return self._visible

    def _group(self, agent: str) -> int:
        group = self.groups.get(str(agent).rpartition("_")[0])
        if group is None:
            raise InputError(
                f"agent {agent!r}: this policy plays agents named {', '.join(f'{g}_N' for g in self.groups)}"
            )
        return group

    def _armies(self, observations: Mapping[str, NDArray]) -> list[Army]:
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

    def _show(self, army: Army) -> tuple[Tensor, Tensor]:
        """Make `army`'s observations the visible state. Returns which slots are theirs (1, N), and each one's army.

        Its own agents come first, and then everyone else whom they see.
        """
        board, count = self.board, len(army)
        own_group = np.array([self._group(agent) for agent in army])
        views = np.zeros((count, VIEW_SIDE, VIEW_SIDE, max(self.channels)), np.float32)
        for padded, view in zip(views, army.values(), strict=True):
            padded[..., : view.shape[2]] = view
        x, y = self._positions(views, own_group)
        own_cell, centre = board.cell(x, y), views[:, VIEW_RADIUS, VIEW_RADIUS]
        living = centre[:, 1] > 0  # one that has just fallen no longer sees itself

        rows, columns = np.indices((VIEW_SIDE, VIEW_SIDE)) - VIEW_RADIUS
        around = own_cell[:, None, None] + rows * board.width + columns
        board.terrain.numpy()[around[views[..., 0] > 0]] = WALL
        viewer, row, column, rank = np.nonzero(views[..., 1 : 1 + 3 * board.groups : 3])
        seen_cell, first = np.unique(around[viewer, row, column], return_index=True)
        others = ~np.isin(seen_cell, own_cell[living])
        viewer, row, column, rank = (index[first[others]] for index in (viewer, row, column, rank))

        def joined(own: NDArray, seen: NDArray) -> Tensor:
            return torch.from_numpy(np.concatenate([own, seen]))[None]

        group = joined(own_group, (own_group[viewer] + rank) % board.groups)[0]
        action = board.stay[group].tolist()
        action[:count] = map(self.last_actions.get, army, action)
        minimaps = views[0, ..., 3 : 1 + 3 * board.groups : 3].reshape(VIEW_CELLS, -1).T
        minimaps = np.roll(minimaps, own_group[0], 0)
        minimaps[:, board.block(x[0], y[0])] -= 1  # the viewer's own mark
        self._visible = VisibleState(
            cell=joined(own_cell, seen_cell[others]),
            alive=joined(living, np.ones(len(viewer), bool)),
            group=group,
            health=joined(centre[:, 2], views[viewer, row, column, 2 + 3 * rank]),
            action=torch.tensor([action]),
            minimaps=torch.from_numpy(minimaps)[None],
            full_views=joined(views, np.zeros((len(viewer), *views.shape[1:]), np.float32)) if self.extra else None,
        )
        return (torch.arange(len(group)) < count)[None], board.army[group]

    def _positions(self, views: NDArray, group: NDArray) -> NDArray:
        """(2, agents): x and y, which the last two channels give as shares of the map."""
        size, last_two = self.board.size, np.array(self.channels)[group, None] + [-2, -1]
        place = np.take_along_axis(views[:, 0, 0], last_two, 1).T * size
        if np.abs(place - place.round()).max() > 0.01 or place.min() < 0.5 or place.max() > size - 1.5:
            raise InputError(f"these observations are not of a map of {size}: check policy.reset(map_size=...)")
        return place.round().astype(np.int64)
