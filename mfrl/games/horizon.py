"""Mean-field games in time: a population starts somewhere, and agents decide at times 0 to `horizon`."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from mfrl.core.errors import InputError
from mfrl.core.machine import require_memory
from mfrl.games import validation
from mfrl.games.grid import Grid
from mfrl.games.moves import DenseMoves, EachMoves, Moves, SparseMoves, checked_moves
from mfrl.games.noise import CommonNoise

Array = Tensor | ArrayLike
Shock = int | Tensor | None  # one, or one for each occupancy of a batch; None without common noise
CPU = torch.device("cpu")
TABLES_HELD = 18  # float64 tables (times, states, actions) that a solver holds at once, its history included


class HorizonGame:
    """A game in which a population starts as `initial` (states,), and agents decide at times 0 to `horizon`.

    `reward` is (states, actions), and `transitions` is (states, actions, next states) or `SparseMoves`. Each is an
    array, or a function `(t, occupancy)` that makes one and draws no random numbers. `occupancy` is the population's
    shares of states and actions at time `t`, a float64 tensor (states, actions). With `batched`, `reward` also takes
    leading axes. `gamma` is the discount, and `lam` weighs the policy's entropy. `grid` says where the states lie.
    `starts(count)` draws the initial populations (count, states) on which a master policy trains.

    `allowed` is a bool table (states, actions), and an action that it bars is never taken. With `populations` above
    1, `initial`, `occupancy`, the reward and each start have the populations as a first axis, which `transitions` and
    `allowed` may have too. With `noise`, the functions take `(t, occupancy, shock)`, where `shock` is an int.
    """

    dtype = torch.float64  # of the solution's tables

    def __init__(
        self,
        *,
        states: int,
        actions: int,
        horizon: int,
        initial: Array,
        reward: Array | Callable[..., Array],
        transitions: Array | SparseMoves | Callable[..., Array | SparseMoves],
        gamma: float = 1.0,
        lam: float = 0.0,
        grid: Grid | None = None,
        starts: Callable[[int], Array] | None = None,
        batched: bool = False,
        allowed: Array | None = None,
        populations: int = 1,
        noise: CommonNoise | None = None,
    ) -> None:
        validation.check_counts(states=states, actions=actions, populations=populations)
        validation.check_counts(least=0, horizon=horizon)
        validation.check_horizon_objective(gamma, lam)
        self.states, self.actions, self.horizon, self.gamma, self.lam = states, actions, horizon, gamma, lam
        self.grid, self.batched = grid or Grid((states,)), batched
        if not isinstance(self.grid, Grid):
            raise InputError(f"grid should be a Grid, as in Grid((10, 10)), not {grid!r}")
        if math.prod(self.grid.shape) != states:
            raise InputError(f"a grid of shape {self.grid.shape} does not have {states} states")
        if not isinstance(noise, CommonNoise | None):
            raise InputError(f"noise should be a CommonNoise, not {type(noise).__name__}")
        self.populations, self.noise = populations, noise
        initial = validation.as_tensor(initial, torch.float64, "the initial population")
        # Of an occupancy. A program that counts its populations may give their axis even for one.
        self.shape = (
            (populations, states, actions) if populations > 1 or initial.shape == (1, states) else (states, actions)
        )
        self.allowed = None if allowed is None else validation.allowed_tensor(allowed, self.shape)
        self.device = self._home = CPU  # of the solver's tensors, and of those that the functions are given
        self.initial = validation.population_tensor(initial, self.shape[:-1], "the initial population").cpu()
        self._starts = starts
        if noise is not None:
            validation.check_arguments("with noise, reward", reward, "t", "occupancy", "shock")
            validation.check_arguments("with noise, transitions", transitions, "t", "occupancy", "shock")
        self._reward: Any = reward
        if not callable(reward):
            table = validation.shaped_tensor(reward, self.shape, torch.float64, "the reward").cpu()
            self._reward = validation.finite_tensor(self.masked(table, 0.0), self.shape, torch.float64, "the reward")
        self._transitions: Any = transitions
        if not callable(transitions):
            self._transitions = checked_moves(transitions, self.shape, self.allowed, CPU)
        self._last_tables: dict[Shock, tuple[object, int | None, Any]] = {}
        self._repeat = validation.RepeatCheck()

    def definition(self) -> list[Any]:
        """All that makes it this game, for a run to tell whether it has been edited."""
        noise = self.noise and vars(self.noise)
        numbers = self.horizon, self.gamma, self.lam, self.initial, self.allowed, self.grid
        return [*numbers, noise, self._starts, self._reward, self._transitions]

    def to(self, device: torch.device) -> Self:
        """This game for a solver on `device`. A function that cannot work there is called on the CPU."""
        if device == self.device:
            return self
        game = copy.copy(self)
        game.device = game._home = device
        game.initial, game.allowed, game._last_tables = self.initial.to(device), _moved(self.allowed, device), {}
        game._reward, game._transitions = _moved(self._reward, device), _moved(self._transitions, device)
        occupancy = game.initial[..., None] * game.uniform_policy()
        shock = None if self.noise is None else int(self.noise.initial.argmax())
        try:
            game.rewards([occupancy], [shock])
            if self.horizon:
                game.moves(0, occupancy, shock)
        except (RuntimeError, TypeError):  # it holds tensors on the CPU, or uses NumPy
            game._home = CPU
            game._reward = self._reward if callable(self._reward) else game._reward
            game._transitions = self._transitions if callable(self._transitions) else game._transitions
        game._repeat = validation.RepeatCheck()  # the trial above covered only time 0
        return game

    def masked(self, table: Tensor, fill: float) -> Tensor:
        """`table` (..., states, actions), with `fill` at the barred actions."""
        return table if self.allowed is None else table.where(self.allowed, fill)

    def uniform_policy(self) -> Tensor:
        """Equal chances of the allowed actions: (states, actions), after the axis of any populations."""
        weights = self.masked(self.initial.new_ones(self.shape), 0.0)
        return weights / weights.sum(-1, keepdim=True)

    def draw_starts(self, count: int) -> Tensor:
        """`count` initial populations, along a first axis."""
        shape = (count, *self.shape[:-1])
        drawn = (
            self._starts(count) if self._starts else self.grid.random_populations(count * self.populations).view(shape)
        )
        return validation.population_tensor(drawn, shape, "a start").to(self.device)

    def rewards(
        self, occupancies: Sequence[Tensor] | Tensor, shocks: Sequence[Shock] | None = None, start: int = 0
    ) -> Tensor:
        """The rewards (times, ..., states, actions) among `occupancies` of that shape, from time `start` on.

        With common noise, `shocks` has each time's shock, as `moves` takes it. A barred action's reward is 0.
        """
        name = f"at time {start}, the reward" if start else "the reward"
        return self._repeat(name, lambda: self._rewards(occupancies, shocks, start))

    def moves(self, t: int, occupancy: Tensor, shock: Shock = None) -> Moves:
        """Where actions lead at time `t`, among `occupancy` or a batch of such.

        With common noise, `shock` is an int, or a tensor with one for each occupancy along the first axis.
        """
        if not callable(self._transitions):
            return self._transitions
        if occupancy.dim() == len(self.shape):
            name = f"at time {t}, the transition table"
            return self._repeat(name, lambda: self._moves_at(t, occupancy, shock), self._probe)
        shocks = shock.tolist() if isinstance(shock, Tensor) else [shock] * len(occupancy)
        tables = [self.moves(t, *row) for row in zip(occupancy, shocks, strict=True)]
        return tables[0] if all(table is tables[0] for table in tables) else EachMoves(tables)

    def _probe(self, moves: Moves) -> Tensor:
        """The means of irregular values after a move, which tell two tables apart in either form."""
        values = torch.arange(self.states, dtype=torch.float64, device=self.device).sin()
        return moves.expect(values.expand(self.shape[:-1]))

    def _rewards(self, occupancies: Sequence[Tensor] | Tensor, shocks: Sequence[Shock] | None, start: int) -> Tensor:
        rewards = occupancies[0].new_empty(len(occupancies), *occupancies[0].shape)
        for row, occupancy in enumerate(occupancies):
            self._fill_reward(rewards[row], start + row, occupancy, None if shocks is None else shocks[row])
        rewards = self.masked(rewards, 0.0)
        if index := validation.first_not_finite(rewards):  # once for all times, since a GPU must stop for it
            whose = f" of population {index[-3]}" if len(self.shape) == 3 else ""
            place = f"in state {index[-2]} by action {index[-1]}"
            raise InputError(f"at time {start + index[0]}, the reward{whose} is not finite {place}")
        return rewards

    def _fill_reward(self, reward: Tensor, t: int, occupancy: Tensor, shock: Shock) -> None:
        if not callable(self._reward):
            reward.copy_(self._reward)
        elif shock is not None and isinstance(shock, Tensor):
            for each in shock.unique().tolist():  # a function takes one shock at a time
                rows = shock == each
                part = occupancy[rows]
                self._fill_reward(filled := torch.empty_like(part), t, part, each)
                reward[rows] = filled
        elif occupancy.dim() == len(self.shape) or self.batched:
            values = self._call(self._reward, t, occupancy, shock)
            reward.copy_(validation.shaped_tensor(values, tuple(reward.shape), None, f"at time {t}, the reward"))
        else:
            for row, one in zip(reward, occupancy, strict=True):
                self._fill_reward(row, t, one, shock)

    def _moves_at(self, t: int, occupancy: Tensor, shock: Shock) -> Moves:
        """Most functions return one fixed table for each shock. It is then checked and converted only once."""
        table = self._call(self._transitions, t, occupancy, shock)
        last, last_version, moves = self._last_tables.get(shock, (None, None, None))
        version = _version(table)
        if table is not last or version is None or version != last_version:
            try:
                moves = checked_moves(self._laid_out(table), self.shape, self.allowed, self.device)
            except InputError as error:
                raise InputError(f"at time {t}, {error}") from None
            self._last_tables[shock] = (table, version, moves)
        return moves

    def _call(self, function: Callable[..., Any], t: int, occupancy: Tensor, shock: Shock) -> Any:
        argument = self._argument(occupancy)
        return function(t, argument) if self.noise is None else function(t, argument, shock)

    def _argument(self, occupancy: Tensor) -> Tensor:
        """What a function is given: a copy, which it may change."""
        return occupancy.to(self._home, copy=True)

    def _laid_out(self, table: Any) -> Any:
        """The result of `transitions`, with the next state last."""
        return table


def require_horizon_memory(states: int, actions: int, horizon: int, device: torch.device = CPU, rows: int = 0) -> None:
    """`states` counts those of every population. `rows` are those of a tree of shocks, if there is one."""
    needed = TABLES_HELD * 8 * max(horizon + 1, rows) * states * actions
    game = f"a game with {states:,} states, {actions:,} actions and horizon {horizon:,}"
    require_memory(needed, device, f"{game}, on a tree of shocks with {rows:,} rows" if rows else game)


def _moved(part: Any, device: torch.device) -> Any:
    if isinstance(part, EachMoves):
        return EachMoves([_moved(table, device) for table in part.tables], part.axis)
    if isinstance(part, DenseMoves | SparseMoves):
        return type(part)(*(tensor.to(device) for tensor in part))
    if isinstance(part, nn.Module):
        return copy.deepcopy(part).to(device)
    return part.to(device) if isinstance(part, Tensor) else part


def _version(table: object) -> int | None:
    """PyTorch's count of the writes to `table`, or None if it could change unseen, as memory shared with NumPy can."""
    if not isinstance(table, Tensor) or table.is_inference() or table.layout != torch.strided:
        return None
    return table._version if table.untyped_storage().resizable() else None
