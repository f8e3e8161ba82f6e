"""Games with no state but the agents' last actions, played over and over: what Ising and the squeeze share."""

from abc import abstractmethod

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from mfrl.core.hashing import hashed
from mfrl.core.machine import require_memory
from mfrl.core.settings import Settings
from mfrl.envs.worlds import Neighbourhood, Outcome, Sensor, Spec, Worlds

BYTES_PER_AGENT = 200


class RepeatedSettings(Settings):
    max_cycles: PositiveInt | None = None  # None: the game never ends


class RepeatedGame(Worlds):
    """A game starts from random actions. Nobody dies."""

    def __init__(
        self, agents: int, actions: int, max_cycles: int | None, worlds: int, device: torch.device, seed: int | None
    ) -> None:
        require_memory(BYTES_PER_AGENT * worlds * agents, device, f"{worlds:,} worlds of {agents:,} agents")
        self.device, self.actions, self.max_cycles = device, actions, max_cycles
        self.team = torch.zeros(agents, dtype=torch.int64, device=device)
        self.action_counts = self.team + actions
        self.alive = torch.ones(worlds, agents, dtype=torch.bool, device=device)
        self.finished = torch.zeros(worlds, dtype=torch.bool, device=device)
        self.last_action = torch.zeros(worlds, agents, dtype=torch.int64, device=device)
        self.cycle, self._key = (torch.zeros(worlds, dtype=torch.int64, device=device) for _ in range(2))
        self.seed(seed)
        self.reset()

    def identities(self) -> Tensor:
        """(N, features): all that a learner sees besides the mean field. By default, agents look alike."""
        return torch.ones(len(self.team), 1, dtype=torch.int8, device=self.device)

    @abstractmethod
    def rewards(self) -> Tensor:
        """float32 (W, N): what `last_action` earns."""

    @abstractmethod
    def count_neighbours(self, actions: Tensor) -> Tensor:
        """(W, N, A): how many of each agent's neighbours took each action, given `actions` (W, N)."""

    @abstractmethod
    def observe(self) -> Tensor:
        """float32 (W, N, features), from 0 to 1: what the PettingZoo view shows."""

    def seed(self, seed: int | None) -> None:
        self._key.copy_(torch.from_numpy(np.random.default_rng(seed).integers(2**32, size=len(self._key))))

    def play(self, actions: Tensor) -> Outcome:
        acting = self.acting
        torch.where(acting, actions, self.last_action, out=self.last_action)
        self.cycle += ~self.finished
        if self.max_cycles:
            torch.ge(self.cycle, self.max_cycles, out=self.finished)
        return Outcome(torch.where(acting, self.rewards(), 0), torch.zeros_like(acting))

    def restart(self, which: Tensor) -> None:
        if not which.is_cuda and not which.numpy().any():  # on a GPU, asking would cost more than doing
            return
        self._key += which
        drawn = hashed(hashed(self._key)[:, None] + torch.arange(len(self.team), device=self.device)) % self.actions
        torch.where(which[:, None], drawn, self.last_action, out=self.last_action)
        self.cycle.masked_fill_(which, 0)
        self.finished.logical_and_(~which)

    def sensor(self, neighbourhood: Neighbourhood | None) -> Sensor:
        return MeanActionSensor(self, neighbourhood)

    def state_dict(self) -> dict[str, Tensor]:
        return {"last_action": self.last_action, "cycle": self.cycle, "key": self._key, "finished": self.finished}


class MeanActionSensor(Sensor):
    """As in the paper, there is no state to see: the observation never changes."""

    def __init__(self, game: RepeatedGame, neighbourhood: Neighbourhood | None) -> None:
        self.game, self.neighbourhood = game, neighbourhood
        self._observation = game.identities().repeat(len(game.alive), 1, 1)
        self.spec = Spec(self._observation.shape[2], game.actions, (torch.eye(game.actions),) if neighbourhood else ())
        self._allowed = torch.ones(*game.alive.shape, game.actions, dtype=torch.bool, device=game.device)

    def read(self) -> tuple[Tensor, Tensor]:
        return self._observation, self._allowed

    def census(self, choices: Tensor | None = None) -> Tensor:
        game = self.game
        if not self.neighbourhood:
            return self._observation[..., :0]
        actions = game.last_action if choices is None else torch.where(game.acting, choices, game.last_action)
        if self.neighbourhood.over == "army":
            return count_others(actions, game.actions)
        return game.count_neighbours(actions)


def count_others(actions: Tensor, choices: int) -> Tensor:
    """float32 (W, N, choices): how many of the other agents took each action."""
    own = torch.zeros(*actions.shape, choices, device=actions.device).scatter_(2, actions[..., None], 1)
    return own.sum(1, keepdim=True) - own
