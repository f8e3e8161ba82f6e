"""Observations in MAgent2's layout."""

import numpy as np
import torch
from torch import Tensor

from mfrl.envs.battle.board import VIEW_CELLS, WALL, Board, State
from mfrl.envs.battle.numba_kernels import NumbaKernels
from mfrl.envs.battle.scenario import VIEW_RADIUS, VIEW_SIDE
from mfrl.envs.battle.tensor_kernels import TensorKernels
from mfrl.envs.checks import require_memory

INDEX_BITS = 10


def channel_count(board: Board, minimap: bool, extra: bool, actions: int | None = None) -> int:
    """For a unit type with `actions` actions; by default, for the widest."""
    features = extra * (INDEX_BITS + (actions or board.actions) + 1) + 2 * minimap
    return 1 + board.groups * (2 + minimap) + features


class Views:
    def __init__(self, board: Board, kernels: NumbaKernels | TensorKernels, state: State, group: Tensor) -> None:
        self.board, self.kernels, self.state, self.group = board, kernels, state, group
        self._native = State(*map(kernels.native, state))
        self._nothing = torch.empty(0, 0, device=board.device)
        self._buffer = self._nothing

    def everyone(self, minimap: bool, extra: bool) -> Tensor:
        alive = self.state.alive
        shape = (alive.numel(), VIEW_SIDE, VIEW_SIDE, channel_count(self.board, minimap, extra))
        if self._buffer.shape != shape:
            needed = 4 * shape[0] * VIEW_CELLS * shape[3] * (3 if isinstance(self.kernels, TensorKernels) else 1)
            require_memory(needed, alive.device, f"observations of {shape[0]:,} agents")
            self._buffer = self._empty(shape)
        viewers = torch.where(alive.view(-1), torch.arange(shape[0], device=alive.device), -1)
        return self.of(viewers, minimap, extra, self._buffer).unflatten(0, alive.shape)

    def of(self, viewers: Tensor, minimap: bool = False, extra: bool = False, out: Tensor | None = None) -> Tensor:
        """float32 (V, 13, 13, C) for `viewers` (V,): indices into W * N, in order, or -1 for a blank.

        A unit type with fewer actions than the widest has zeros in its last channels.
        """
        board, state = self.board, self.state
        if out is None:
            out = self._empty((len(viewers), VIEW_SIDE, VIEW_SIDE, channel_count(board, minimap, extra)))
        backdrop = self._backdrop(out.shape[3]) if minimap else self._nothing
        features = self._features(viewers, minimap, extra) if minimap or extra else self._nothing
        self.kernels.views(self._native, self.group, viewers, 2 + minimap, backdrop, features, out)
        if minimap:
            block = board.block(*board.position(state.cell.view(-1)[viewers]))
            row = torch.arange(len(viewers), device=board.device)
            out.flatten(1, 2)[row, block, 3 : 1 + 3 * board.groups : 3] += (viewers >= 0)[:, None]
        return out

    def _empty(self, shape: tuple[int, ...]) -> Tensor:
        if self.board.device.type == "cpu":  # NumPy asks for huge pages, which are faster to fill
            return torch.from_numpy(np.empty(shape, np.float32))
        return torch.empty(shape, device=self.board.device)

    def minimaps(self) -> Tensor:
        """float32 (W, G, 169): each group's share in each block. Those who fell in the last step still count."""
        board, state = self.board, self.state
        place = self.group * VIEW_CELLS + board.block(*board.position(state.cell))
        counts = state.health.new_zeros(len(place), board.groups * VIEW_CELLS).scatter_add_(
            1, place, state.acted.float()
        )
        counts = counts.view(-1, board.groups, VIEW_CELLS)
        return counts / counts.sum(2, keepdim=True).clamp(min=1)

    def _backdrop(self, channels: int) -> Tensor:
        minimaps, groups = self.minimaps(), self.board.groups
        backdrop = minimaps.new_zeros(len(minimaps), groups, VIEW_CELLS, channels)
        for rank in range(groups):
            backdrop[..., 3 + 3 * rank] = minimaps.roll(-rank, 1)
        return backdrop

    def _features(self, viewers: Tensor, minimap: bool, extra: bool) -> Tensor:
        board, state = self.board, self.state
        place = torch.stack(board.position(state.cell.view(-1)[viewers]), 1) / board.size
        if not extra:
            return place
        ending = state.earlier_reward.view(-1, 1)[viewers]
        if minimap:
            ending = torch.cat([ending, place], 1)
        features = torch.cat([self._identity(viewers), torch.zeros_like(ending)], 1)
        start = INDEX_BITS + board.action_counts[self.group[viewers % len(self.group)]]
        return features.scatter_(1, start[:, None] + torch.arange(ending.shape[1], device=board.device), ending)

    def _identity(self, slots: Tensor) -> Tensor:
        """float32 (V, 10 + A): the bits of each agent's index, and its last action, if it has had one."""
        board, state, agents = self.board, self.state, len(self.group)
        bits = (slots % agents)[:, None] >> torch.arange(INDEX_BITS, device=board.device) & 1
        action = torch.where(state.cycle[slots // agents] > 0, state.action.view(-1)[slots], -1)
        return torch.cat([bits, action[:, None] == torch.arange(board.actions, device=board.device)], 1).float()

    def whole_map(self, extra: bool) -> Tensor:
        """MAgent2's `state()` of the first world: float32 (M, M, channels), indexed [x, y]."""
        board, state = self.board, self.state
        inside = slice(VIEW_RADIUS, VIEW_RADIUS + board.size)
        first_feature = 1 + 2 * board.groups
        picture = state.health.new_zeros(board.size, board.size, channel_count(self.board, False, extra))
        picture[..., 0] = (board.terrain.view(board.width, -1)[inside, inside] == WALL).T
        living = state.alive[0].nonzero()[:, 0]
        group = self.group[living]
        x, y = board.position(state.cell[0, living])
        picture[x, y, 1 + 2 * group] = 1
        picture[x, y, 2 + 2 * group] = state.health[0, living] / board.full_health[group]
        if extra:
            picture[x, y, first_feature:] = torch.cat([self._identity(living), state.reward[0, living, None]], 1)
        return picture
