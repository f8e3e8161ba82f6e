"""Many battles at once. Agents keep their slots: red's unit types first, then blue's."""

import secrets
from functools import reduce
from itertools import accumulate, pairwise
from operator import and_
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.hashing import hashed
from mfrl.core.machine import require_memory
from mfrl.envs.battle import starts, turns
from mfrl.envs.battle.arrays import Array
from mfrl.envs.battle.board import Board, State, reward_table
from mfrl.envs.battle.drawing import Painter
from mfrl.envs.battle.numba_kernels import NumbaKernels
from mfrl.envs.battle.scenario import ARMIES, Scenario
from mfrl.envs.battle.sensor import BattleSensor, Sight
from mfrl.envs.battle.settings import BattleSettings, Senses
from mfrl.envs.battle.tensor_kernels import TensorKernels
from mfrl.envs.battle.views import Views
from mfrl.envs.worlds import Neighbourhood, Outcome, Worlds

WINNING_LEAD = 5


class Battle(Worlds):
    team_names = ARMIES
    rivals = True

    def __init__(
        self, scenario: Scenario, settings: BattleSettings, worlds: int, device: torch.device, seed: int | None
    ) -> None:
        self.scenario, self.settings, self.device = scenario, settings, device
        size = scenario.map_size if settings.map_size is None else settings.map_size
        if size < scenario.smallest_map:
            raise InputError(f"map_size={size}: {scenario.name} needs {scenario.smallest_map} or more")
        on_tensors = device.type != "cpu" or settings.kernels == "tensor"
        _require_memory(size, settings.team_sizes, worlds, on_tensors, device)

        blocked = starts.blocked_cells(scenario, size)
        self.board = board = Board(scenario.units, blocked, device)
        self.kernels = TensorKernels(board) if on_tensors else NumbaKernels(board)
        self.rewards = reward_table(settings.reward_terms(scenario), scenario.units).to(device)

        standard = starts.standard_start(scenario, blocked, settings.team_sizes)
        self.group_sizes = [len(cells) for cells in standard]
        self.group_slots = [slice(*ends) for ends in pairwise(accumulate(self.group_sizes, initial=0))]
        reds = sum(self.group_sizes[: len(scenario.units)])
        self.army_slots = [slice(0, reds), slice(reds, sum(self.group_sizes))]
        self.group = torch.from_numpy(np.repeat(np.arange(board.groups), self.group_sizes)).to(device)  # (N,)
        self.team, self.action_counts = board.army[self.group], board.action_counts[self.group]
        pool = starts.start_pool(
            np.concatenate(standard), self.team.cpu().numpy(), blocked, settings.jitter, settings.scatter
        )
        positions, present = (torch.from_numpy(part).to(device) for part in pool)

        self.state = State.blank(worlds, len(self.group), device)
        self.alive, self.finished = self.state.alive, self.state.finished
        self.arrays = self.kernels.arrays
        native = self.arrays.native
        self.native: Any = State(*map(native, self.state))  # the same memory, as the kernels take it
        self._group, self._rewards = native(self.group), native(self.rewards)
        self._start_cell, self._start_alive = native(board.cell(*positions.unbind(-1))), native(present)
        self._full_health, self._stay = native(board.full_health[self.group]), native(board.stay[self.group])
        # A game ends when one of these has nobody left.
        parts = self.army_slots if settings.rules == "fair" else self.group_slots
        self._vital = [slots for slots in parts if slots.stop > slots.start]
        self.views = Views(board, self.kernels, self.native, self._group)
        self.seed(seed)
        self.reset()

    def compile(self) -> None:
        self.kernels.compile()

    def seed(self, seed: int | None) -> None:
        worlds = len(self.finished)
        seed = secrets.randbits(31) if seed is None else seed
        if self.settings.rules == "fair":
            keys = np.random.default_rng(seed).integers(2**32, size=worlds)
        else:
            keys = np.maximum((seed % turns.MODULUS + np.arange(worlds)) % turns.MODULUS, 1)
        self.state.key.copy_(torch.from_numpy(keys))

    def play(self, actions: Tensor) -> Outcome:
        self.arrays.copy_below(self.native.action, actions, self.board.actions)  # the dead's may be anything
        return Outcome(*map(self.arrays.tensor, self.advance()))

    def advance(self) -> tuple[Array, Array]:
        """Play the actions that stand in the state. Returns an `Outcome`'s fields as native arrays."""
        state = self.native
        state.acted[:] = state.alive
        self.arrays.clear(state.acted, state.finished)
        return self.kernels.run(self._end_step, self.kernels.clash(state, self._group, self._turns()))

    def _turns(self) -> Array:
        if self.settings.rules == "fair":
            key = self.native.key
            key += 1
            return self.kernels.turns(key, len(self._group))
        # MAgent2's shuffle is serial, so it runs on the host.
        state = self.state
        keys, attacking = state.key.cpu(), state.acted & self.board.is_attack[self.group, state.action]
        turn = turns.magent2_turns(keys.numpy(), attacking.cpu().numpy())
        state.key.copy_(keys)
        return self.arrays.native(torch.from_numpy(turn).to(self.device))

    def _end_step(self, event: Array) -> tuple[Array, Array]:
        state = self.native
        reward, cycle = self._rewards.take(event), state.cycle
        state.earlier_reward[:] = state.reward
        state.reward[:] = reward
        cycle += ~state.finished
        over = ~reduce(and_, [state.alive[:, slots].any(1) for slots in self._vital])
        state.finished[:] = over | (cycle >= self.settings.max_cycles)
        goes_on = state.acted & state.alive
        self.arrays.clear(goes_on, over)
        return reward, state.acted ^ goes_on

    def restart(self, which: Tensor) -> None:
        marked = self.arrays.native(which)
        if which.is_cuda or marked.any():  # on a GPU, asking would cost more than doing
            self.kernels.run(self._restart, marked)

    def _restart(self, which: Array) -> None:
        state, assign, rows = self.native, self.arrays.assign, which[:, None]
        start = hashed(~state.key) % len(self._start_cell) if len(self._start_cell) > 1 else 0
        alive = self._start_alive[start]
        assign(state.cell, rows, self._start_cell[start])
        assign(state.health, rows, self._full_health * alive)
        assign(state.action, rows, self._stay)
        for flags in (state.alive, state.fielded, state.acted):
            assign(flags, rows, alive)
        for rewards in (state.reward, state.earlier_reward):
            assign(rewards, rows, 0.0)
        assign(state.cycle, which, 0)
        assign(state.finished, which, False)

    def observe(self) -> Tensor:
        """float32 (W, N, 13, 13, channels) in MAgent2's layout, zero for the dead. The next call overwrites it."""
        return self.arrays.tensor(self.views.everyone(self.settings.minimap_mode, self.settings.extra_features))

    def minimaps(self) -> Tensor:
        return self.arrays.tensor(self.kernels.run(self.views.minimaps))

    def sensor(self, neighbourhood: Neighbourhood | None, senses: Senses | None = None) -> BattleSensor:
        senses = senses or self.settings.senses(self.scenario)
        return BattleSensor(self.board, self.kernels, senses, neighbourhood, self._look)

    def _look(self) -> Sight:
        def full_views() -> Tensor:
            return self.arrays.tensor(self.views.everyone(minimap=True, extra=True))

        state = self.state
        health = state.health / self.board.full_health[self.group]
        return Sight(state.cell, state.alive, self.group, health, state.action, self.minimaps(), full_views)

    def survivors(self) -> Tensor:
        """int64 (W, 2): red's and blue's."""
        return torch.stack([self.alive[:, slots].sum(1) for slots in self.army_slots], 1)

    def figures(self) -> dict[str, tuple[Tensor, Tensor | int]]:
        acted = self.state.acted
        games = (self.finished & acted.any(1)).sum()
        return {"play/kills_per_game": ((acted & ~self.alive).count_nonzero(), games)}

    def picture(self) -> Image:
        return Painter(self).frame()

    def state_dict(self) -> dict[str, Tensor]:
        return self.state._asdict()

    def __reduce__(self) -> tuple[Any, ...]:
        return Battle, (self.scenario, self.settings, len(self.finished), self.device, 0), self.state_dict()

    def __setstate__(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(saved[name])


def winner(survivors: Tensor) -> Tensor:
    """1, 0 or -1 for the first column of `survivors` (..., 2). A win takes a clear lead, or a wipe-out."""
    own, other = survivors.unbind(-1)
    return (own - other).sign() * (((own - other).abs() >= WINNING_LEAD) | (own.minimum(other) == 0))


def expected_agents(size: int, team_sizes: tuple[int, int] | None) -> int:
    return sum(team_sizes) if team_sizes else int(0.08 * size * size)


def _require_memory(
    size: int, team_sizes: tuple[int, int] | None, worlds: int, on_tensors: bool, device: torch.device
) -> None:
    agents = expected_agents(size, team_sizes)
    per_world = 300 * agents + 12 * size * size if on_tensors else 100 * agents
    purpose = f"{worlds:,} worlds of map {size:,}, with about {agents:,} agents each"
    require_memory(12 * size * size + worlds * per_world, device, purpose)
