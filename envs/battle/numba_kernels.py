"""The engine's primitives for the CPU: one agent at a time, on one scratch map that stays in the cache.

`tensor_kernels.py` documents the methods, and gives identical results.
"""

from collections.abc import Callable

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from mfrl.envs.battle import turns
from mfrl.envs.battle.board import (
    DAMAGE_STEPS, DIED, EMPTY, HARMLESS, HIT, HURTS_ENEMY, KILLED, MISSED, MOVED, WALL, WALL_VALUE, WOUND,
    Board, State, Tally,
)  # fmt: skip

kernel = njit(cache=True, nogil=True)
at = np.uint64  # an unsigned index spares Numba's check for a negative one


class NumbaKernels:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.grid = board.terrain.numpy()  # agents are put on it for one world at a time, and taken off again
        tables = (
            board.reach,
            board.is_attack,
            board.harm,
            board.damage / DAMAGE_STEPS,
            board.recovery,
            board.full_health,
        )
        self.unit_tables = [table.numpy() for table in tables]

    def accelerate(self, function: Callable) -> Callable:
        return function  # on the CPU, torch.compile is slower than no compiler

    def turns(self, key: Tensor, agents: int) -> Tensor:
        return torch.from_numpy(turns.fair_turns(key.numpy(), agents, turns.turn_bits(agents)))

    def clash(self, state: State, group: Tensor, turn: Tensor) -> Tensor:
        arrays = (state.cell, state.health, state.alive, state.acted, state.action, group, turn)
        span = 1 << turns.turn_bits(len(group))
        return torch.from_numpy(_clash(self.grid, span, *(array.numpy() for array in arrays), *self.unit_tables))

    def views(
        self, state: State, group: Tensor, viewers: Tensor, stride: int, backdrop: Tensor, features: Tensor, out: Tensor
    ) -> None:
        board = self.board
        arrays = (
            state.cell, state.health, state.alive, group, board.full_health, board.view_offsets, board.view_places,
            viewers, backdrop, features, out,
        )  # fmt: skip
        _views(self.grid, stride, *(array.numpy() for array in arrays))

    def tally(self, tally: Tally, cell: Tensor, alive: Tensor, viewer: Tensor, kind: Tensor, value: Tensor) -> Tensor:
        arrays = (cell, alive, viewer, kind, value, tally.offsets, tally.columns, tally.weights)
        return torch.from_numpy(_tally(self.grid, tally.width, *(array.numpy() for array in arrays)))


@kernel
def _put(grid: NDArray, cell: NDArray, present: NDArray) -> None:
    for agent in range(len(cell)):
        # The absent go to the padding's corner, which nobody reads: that is cheaper than a branch.
        grid[at(cell[agent] * present[agent])] = agent


@kernel
def _take_off(grid: NDArray, cell: NDArray, present: NDArray) -> None:
    for agent in range(len(cell)):
        grid[at(cell[agent] * present[agent])] = EMPTY


@kernel
def _clash(
    grid: NDArray, span: int, cells: NDArray, healths: NDArray, alives: NDArray, acteds: NDArray, actions: NDArray,
    group: NDArray, turn: NDArray, reach: NDArray, is_attack: NDArray, harm: NDArray, damage: NDArray,
    recovery: NDArray, full_health: NDArray,
) -> NDArray:  # fmt: skip
    worlds, agents = cells.shape
    events = np.empty((worlds, agents), np.int32)
    by_turn = np.empty(span, np.uint32)
    # Index `agents` stands for a turn that nobody has.
    role, target = np.zeros(agents + 1, np.uint8), np.empty(agents, np.uint32)
    attackers, movers = np.empty(agents + 1, np.uint32), np.empty(agents + 1, np.uint32)
    for world in range(worlds):
        cell, health, alive, acted, event = cells[world], healths[world], alives[world], acteds[world], events[world]
        _put(grid, cell, acted)
        by_turn[:] = agents
        for agent in range(agents):
            kind, action = at(group[agent]), at(actions[world, agent])
            by_turn[at(turn[world, agent])] = agent
            target[agent] = cell[agent] + reach[kind, action]
            role[agent] = acted[agent] * (1 + is_attack[kind, action])
            event[agent] = acted[agent] * MOVED
        attacks = moves = 0
        for agent in by_turn:
            attackers[at(attacks)], movers[at(moves)] = agent, agent
            attacks += role[agent] >> 1
            moves += role[agent] & 1

        for agent in attackers[:attacks]:
            if not alive[agent]:
                continue
            result, victim = MISSED, grid[target[agent]]
            if victim >= 0 and harm[group[agent], group[victim]] != HARMLESS:
                health[victim] -= damage[group[agent]]
                dies = health[victim] < 0
                event[victim] += DIED if dies else WOUND
                if dies:
                    health[victim], alive[victim], grid[target[agent]] = 0, False, EMPTY
                if harm[group[agent], group[victim]] == HURTS_ENEMY:
                    result = KILLED if dies else HIT
            event[agent] += result - MOVED

        for agent in range(agents):
            kind = at(group[agent])
            gain = recovery[kind] * np.float32(acted[agent] & alive[agent])
            health[agent] = min(health[agent] + gain, full_health[kind])

        for agent in movers[:moves]:
            if alive[agent]:
                here, there = cell[agent], target[agent]
                there = here + (there - here) * (grid[there] == EMPTY)
                grid[at(here)] = EMPTY
                grid[at(there)] = agent
                cell[agent] = there
        _take_off(grid, cell, acted)
    return events


@kernel
def _surroundings(grid: NDArray, cell: int, offsets: NDArray, found: NDArray) -> int:
    """List in `found` the indices of the offsets that hold something, with no branch to mispredict."""
    count = 0
    for index in range(len(offsets)):
        found[at(count)] = index
        count += grid[at(cell + offsets[index])] != EMPTY
    return count


@kernel
def _views(
    grid: NDArray, stride: int, cell: NDArray, health: NDArray, alive: NDArray, group: NDArray, full_health: NDArray,
    offsets: NDArray, places: NDArray, viewers: NDArray, backdrop: NDArray, features: NDArray, out: NDArray,
) -> None:  # fmt: skip
    agents, groups = len(group), len(full_health)
    _, cells, channels = out.shape
    first_feature = channels - features.shape[1]
    rows, backdrops = out.reshape(len(out), cells * channels), backdrop.reshape(-1, cells * channels)
    found = np.empty(len(offsets) + 1, np.uint32)
    world = -1
    for index in range(len(viewers)):
        row = rows[index]
        if viewers[index] < 0:
            row[:] = 0
            continue
        if not world * agents <= viewers[index] < (world + 1) * agents:
            if world >= 0:
                _take_off(grid, cell[world], alive[world])
            world = viewers[index] // agents
            _put(grid, cell[world], alive[world])
        agent = viewers[index] - world * agents
        if len(backdrops):
            behind = backdrops[world * groups + group[agent]]
            for entry in range(len(row)):
                row[entry] = behind[entry]
        else:
            row[:] = 0
        if features.shape[1]:
            for place in range(cells):
                for feature in range(features.shape[1]):
                    row[at(place * channels + first_feature + feature)] = features[index, feature]
        here = cell[world, agent]
        for seen in range(_surroundings(grid, here, offsets, found)):
            other, start = grid[at(here + offsets[found[seen]])], places[found[seen]] * channels
            if other >= 0:
                kind = group[at(other)]
                rank = kind - group[agent] + groups * (kind < group[agent])
                row[at(start + 1 + rank * stride)] = 1
                row[at(start + 2 + rank * stride)] = health[world, at(other)] / full_health[at(kind)]
            elif other == WALL:
                row[at(start)] = 1
    if world >= 0:
        _take_off(grid, cell[world], alive[world])


@kernel
def _tally(
    grid: NDArray, width: int, cell: NDArray, alive: NDArray, viewer: NDArray, kind: NDArray, value: NDArray,
    offsets: NDArray, columns: NDArray, weights: NDArray,
) -> NDArray:  # fmt: skip
    worlds, agents = cell.shape
    out = np.zeros((worlds, agents, width), np.int8)
    found = np.empty(len(offsets) + 1, np.uint32)
    # Shifted, so that WALL and VOID index them too.
    kinds, values = np.full(agents + 3, columns.shape[2] - 1, np.uint32), np.zeros(agents + 3, np.int32)
    values[WALL + 3] = WALL_VALUE
    for world in range(worlds):
        _put(grid, cell[world], alive[world])
        for agent in range(agents):
            kinds[agent + 3], values[agent + 3] = kind[world, agent], value[world, agent]
        for agent in range(agents):
            if not alive[world, agent]:
                continue
            here, table = cell[world, agent], at(viewer[world, agent])
            for seen in range(_surroundings(grid, here, offsets, found)):
                index = found[seen]
                other = at(grid[at(here + offsets[index])] + 3)
                column = columns[table, index, kinds[other]]
                out[world, agent, at(max(column, 0))] += (values[other] * weights[index] >> 8) * (column >= 0)
        _take_off(grid, cell[world], alive[world])
    return out
