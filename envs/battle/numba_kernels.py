"""The engine's primitives for the CPU: one agent at a time, on one scratch map that stays in the cache.

`tensor_kernels.py` documents the methods, and gives identical results.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray
from torch import Tensor

from mfrl.core.jit import jit
from mfrl.envs.battle import turns
from mfrl.envs.battle.arrays import Array, NumpyArrays
from mfrl.envs.battle.board import (
    DAMAGE_STEPS,
    DIED,
    EMPTY,
    HARMLESS,
    HIT,
    HURTS_ENEMY,
    KILLED,
    MISSED,
    MOVED,
    VIEW_CELLS,
    WALL,
    WALL_VALUE,
    WOUND,
    Board,
    State,
    Stencil,
)  # fmt: skip
from mfrl.envs.battle.scenario import VIEW_RADIUS, VIEW_SIDE

kernel = partial(jit, error_model="numpy")
# These allocate nothing, so they can do without reference counts, whose atomic updates stall the stores.
leaf = partial(kernel, _nrt=False)
trailing_zeros: Any = numbers.trailing_zeros
MOVER, ATTACKER = 1, 2
at = np.uint64  # an unsigned index spares Numba's check for a negative one


class NumbaKernels:
    arrays = NumpyArrays()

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
        self._canvases: dict[tuple[int, int], tuple[NDArray, ...]] = {}

    def compile(self) -> None:
        """On the CPU, torch.compile is slower than no compiler."""

    def run(self, function: Callable, *arguments: Any) -> Any:
        return function(*arguments)

    def turns(self, key: Array, agents: int) -> Array:
        return turns.fair_turns(key, agents, turns.turn_bits(agents))

    def clash(self, state: State, group: Array, turn: Array) -> Array:
        span = 1 << turns.turn_bits(len(group))
        agents: Any = state.cell, state.health, state.alive, state.acted, state.action, group, turn
        return _clash(self.grid, span, *agents, *self.unit_tables)

    def views(
        self, state: State, group: Array, viewers: Array, stride: int, backdrop: Array, features: Array, out: Array
    ) -> None:
        row = VIEW_CELLS * out.shape[3]
        agents: Any = state.cell, state.health, state.alive, group, self.unit_tables[-1], viewers
        layers = backdrop.reshape(-1, row), features, out.reshape(-1, row)
        _views(*self._canvas(out.shape[3], stride), self.board.width, stride, *agents, *layers)

    def _canvas(self, channels: int, stride: int) -> tuple[NDArray, ...]:
        """The walls on a scratch map (cells, channels), the same memory flat, the view's disc, and a scratch line."""
        if (channels, stride) not in self._canvases:
            canvas = np.zeros((len(self.grid), channels), np.float32)
            in_disc = np.zeros((VIEW_CELLS, channels), np.float32)
            canvas[self.grid == WALL, 0] = in_disc[self.board.view_places.numpy()] = 1
            self._canvases[channels, stride] = (
                canvas,
                canvas.ravel(),
                in_disc.ravel(),
                np.zeros(VIEW_SIDE * channels, np.float32),
            )
        return self._canvases[channels, stride]

    def sum_around(
        self, stencil: Stencil, cell: Tensor, alive: Tensor, viewer: Tensor, label: Tensor, value: Tensor
    ) -> Tensor:
        arrays = (cell, alive, viewer, label, value, stencil.offsets, stencil.columns, stencil.weights)
        return torch.from_numpy(_sum_around(self.grid, stencil.width, *(array.numpy() for array in arrays)))


@leaf
def _put(grid: NDArray, cell: NDArray, present: NDArray) -> None:
    for agent in range(len(cell)):
        # The absent go to the padding's corner, which nobody reads: that is cheaper than a branch.
        grid[at(cell[agent] * present[agent])] = agent


@leaf
def _take_off(grid: NDArray, cell: NDArray, present: NDArray) -> None:
    for agent in range(len(cell)):
        grid[at(cell[agent] * present[agent])] = EMPTY


@leaf
def _line_up(role: NDArray, wanted: int, by_turn: NDArray, queue: NDArray) -> int:
    """List in `queue` the agents with the `wanted` role, by turn."""
    count = 0
    for first in range(0, len(role), 64):
        mask = at(0)
        for bit in range(64):
            mask |= at(role[at(first + bit)] == wanted) << at(bit)
        while mask:
            queue[at(count)] = by_turn[at(first) + trailing_zeros(mask)]
            mask &= mask - at(1)
            count += 1
    return count


@kernel
def _clash(
    grid: NDArray, span: int, cells: NDArray, healths: NDArray, alives: NDArray, acteds: NDArray, actions: NDArray,
    group: NDArray, turn: NDArray, reach: NDArray, is_attack: NDArray, harm: NDArray, damage: NDArray,
    recovery: NDArray, full_health: NDArray,
) -> NDArray:  # fmt: skip
    worlds, agents = cells.shape
    events = np.empty((worlds, agents), np.int64)
    by_turn, role = np.zeros(span, np.uint32), np.zeros(span, np.uint8)
    target, queue = np.empty(agents, np.uint32), np.empty(agents, np.uint32)
    for world in range(worlds):
        cell, health, alive, acted, event = cells[world], healths[world], alives[world], acteds[world], events[world]
        _put(grid, cell, acted)
        role[:] = 0
        for agent in range(agents):
            its_group, action, when = at(group[agent]), at(actions[world, agent]), at(turn[world, agent])
            target[agent] = cell[agent] + reach[its_group, action]
            event[agent] = acted[agent] * MOVED
            by_turn[when], role[when] = agent, acted[agent] * (ATTACKER if is_attack[its_group, action] else MOVER)

        for agent in queue[: _line_up(role, ATTACKER, by_turn, queue)]:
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
            its_group = at(group[agent])
            if health[agent] < full_health[its_group] and acted[agent] and alive[agent]:
                health[agent] = min(health[agent] + recovery[its_group], full_health[its_group])

        for agent in queue[: _line_up(role, MOVER, by_turn, queue)]:
            if alive[agent]:
                # Only the values written depend on the outcome, not their addresses, so the processor can run ahead.
                here, there = at(cell[agent]), at(target[agent])
                ahead = grid[there]
                free = ahead == EMPTY
                grid[here] = EMPTY if free else np.int32(agent)
                grid[there] = np.int32(agent) if free else ahead
                cell[agent] = there if free else here
        _take_off(grid, cell, acted)
    return events


@leaf
def _surroundings(grid: NDArray, cell: int, offsets: NDArray, found: NDArray) -> int:
    """List in `found` the indices of the offsets that hold something. A bit mask leaves no branch to mispredict."""
    count = 0
    for first in range(0, len(offsets), 64):
        mask = at(0)
        for bit in range(min(64, len(offsets) - first)):
            mask |= at(grid[at(cell + offsets[at(first + bit)])] != EMPTY) << at(bit)
        while mask:
            found[at(count)] = at(first) + trailing_zeros(mask)
            mask &= mask - at(1)
            count += 1
    return count


@leaf
def _paint(
    canvas: NDArray, stride: int, own: int, ink: float, cell: NDArray, health: NDArray, alive: NDArray,
    group: NDArray, full_health: NDArray,
) -> None:  # fmt: skip
    """Draw one world's agents as group `own` sees them, or with no `ink` rub them out."""
    for agent in range(len(cell)):
        if alive[agent]:
            its_group = group[agent]
            channel = at(1 + (its_group - own + len(full_health) * (its_group < own)) * stride)
            canvas[at(cell[agent]), channel] = ink
            canvas[at(cell[agent]), channel + at(1)] = ink * health[agent] / full_health[at(its_group)]


@leaf
def _views(
    canvas: NDArray, flat_canvas: NDArray, in_disc: NDArray, tiled: NDArray, width: int, stride: int, cell: NDArray,
    health: NDArray, alive: NDArray, group: NDArray, full_health: NDArray, viewers: NDArray, backdrop: NDArray,
    features: NDArray, out: NDArray,
) -> None:  # fmt: skip
    """Copies rows of a painted map: streaming is three times faster than writing only the cells that hold something."""
    agents, channels = len(group), canvas.shape[1]
    line, first_feature = VIEW_SIDE * channels, channels - features.shape[1]
    world = own = -1
    for index in range(len(viewers)):
        row = out[index]
        if viewers[index] < 0:
            row[:] = 0
            continue
        agent = viewers[index] - world * agents
        if not 0 <= agent < agents or group[agent] != own:
            if world >= 0:
                _paint(canvas, stride, own, 0.0, cell[world], health[world], alive[world], group, full_health)
            world, agent = divmod(viewers[index], agents)
            own = group[agent]
            _paint(canvas, stride, own, 1.0, cell[world], health[world], alive[world], group, full_health)
        for y in range(VIEW_SIDE):
            source, to = at((cell[world, agent] + (y - VIEW_RADIUS) * width - VIEW_RADIUS) * channels), at(y * line)
            for entry in range(line):
                row[to + at(entry)] = flat_canvas[source + at(entry)] * in_disc[to + at(entry)]
        if len(backdrop):
            behind = backdrop[world * len(full_health) + own]
            for entry in range(len(row)):
                row[entry] += behind[entry]
        if features.shape[1]:
            for x in range(VIEW_SIDE):
                for feature in range(features.shape[1]):
                    tiled[at(x * channels + first_feature + feature)] = features[index, feature]
            for y in range(VIEW_SIDE):
                for entry in range(line):
                    row[at(y * line) + at(entry)] += tiled[entry]
    if world >= 0:
        _paint(canvas, stride, own, 0.0, cell[world], health[world], alive[world], group, full_health)


@kernel
def _sum_around(
    grid: NDArray, width: int, cell: NDArray, alive: NDArray, viewer: NDArray, label: NDArray, value: NDArray,
    offsets: NDArray, columns: NDArray, weights: NDArray,
) -> NDArray:  # fmt: skip
    worlds, agents = cell.shape
    out = np.zeros((worlds, agents, width), np.int8)
    found, column, amount = np.empty(len(offsets), np.uint32), np.empty_like(weights), np.empty_like(weights)
    # Shifted, so that WALL and VOID index them too.
    labels, values = np.full(agents + 3, columns.shape[2] - 1, np.uint32), np.zeros(agents + 3, np.int32)
    values[WALL + 3] = WALL_VALUE
    for world in range(worlds):
        _put(grid, cell[world], alive[world])
        for agent in range(agents):
            labels[agent + 3], values[agent + 3] = label[world, agent], value[world, agent]
        for agent in range(agents):
            if not alive[world, agent]:
                continue
            here, table = cell[world, agent], at(viewer[world, agent])
            count = _surroundings(grid, here, offsets, found)
            for seen in range(count):
                index = found[seen]
                other = at(grid[at(here + offsets[index])] + 3)
                column[seen], amount[seen] = columns[table, index, labels[other]], values[other] * weights[index] >> 8
            for seen in range(count):
                out[world, agent, at(max(column[seen], 0))] += amount[seen] * (column[seen] >= 0)
        _take_off(grid, cell[world], alive[world])
    return out
