"""MFGLib's games, unchanged. Only their attributes are read, so MFGLib itself is never imported."""

import math
from typing import Any

import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.games.grid import Grid
from mfrl.games.horizon import HorizonGame
from mfrl.games.validation import as_tensor, shaped_tensor

ATTRIBUTES = ("T", "S", "A", "mu0", "reward", "prob")
INSTALL_MFGLIB = (
    "To install MFGLib, run `pip install optuna osqp` and "
    "`pip install --no-deps --ignore-requires-python mfglib==0.3.0`"
)


def from_mfglib(env: Any, *, lam: float = 0.0, gamma: float = 1.0) -> HorizonGame:
    """The game of an `mfglib.env.Environment`, with its states and its actions flattened in row-major order.

    `lam` adds a bonus for entropy, and `gamma` a discount. MFGLib 0.3.0 runs on Python 3.14, but must be installed by
    `pip install optuna osqp` and `pip install --no-deps --ignore-requires-python mfglib==0.3.0`.
    """
    if not is_mfglib(env):
        raise InputError(f"from_mfglib takes an MFGLib Environment, not {type(env).__name__}. {INSTALL_MFGLIB}")
    return _MfglibGame(env, lam, gamma)


def is_mfglib(env: object) -> bool:
    return all(hasattr(env, name) for name in ATTRIBUTES)


class _MfglibGame(HorizonGame):
    def __init__(self, env: Any, lam: float, gamma: float) -> None:
        self.env, self._joint = env, (*env.S, *env.A)
        self.dtype = torch.get_default_dtype()  # MFGLib computes in it, and its scoring takes no other
        super().__init__(
            states=math.prod(env.S),
            actions=math.prod(env.A),
            horizon=env.T,
            initial=shaped_tensor(env.mu0, tuple(env.S), None, "mu0").flatten(),
            reward=self._flat_reward,
            transitions=env.prob,
            gamma=gamma,
            lam=lam,
            grid=Grid(tuple(env.S)),
        )

    def definition(self) -> list[Any]:
        return [self.env, self.lam, self.gamma]

    def _argument(self, occupancy: Tensor) -> Tensor:
        argument = occupancy.to(self.env.mu0.device, self.dtype, copy=True)
        return argument if len(self._joint) == 2 else argument.view(self._joint)

    def _flat_reward(self, t: int, occupancy: Tensor) -> Tensor:
        reward = as_tensor(self.env.reward(t, occupancy), None, f"at time {t}, the reward")
        if reward.shape == self._joint == (self.states, self.actions):
            return reward
        try:
            return reward.expand(self._joint).reshape(self.states, self.actions)  # MFGLib broadcasts it too
        except RuntimeError:
            shapes = f"{self._joint}, not {tuple(reward.shape)}"
            raise InputError(f"at time {t}, the reward should have shape {shapes}") from None

    def _laid_out(self, table: Any) -> Tensor:
        table = shaped_tensor(table, (*self.env.S, *self._joint), None, "the transition table")
        return table.reshape(self.states, self.states, self.actions).permute(1, 2, 0)  # MFGLib's next state is first
