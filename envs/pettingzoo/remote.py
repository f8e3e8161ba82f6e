"""A PettingZoo game that the user steps, as a policy sees it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pettingzoo import ParallelEnv
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.hashing import hashed
from mfrl.envs.channel import Channel
from mfrl.envs.observers import Neighbourhood
from mfrl.envs.pettingzoo.observations import Neighbours, ObservationBuffer
from mfrl.envs.pettingzoo.spaces import Reading
from mfrl.envs.pettingzoo.tuples import TupleEnv
from mfrl.envs.scenes import Scene
from mfrl.envs.worlds import Chooser, Description


class LossyEnv:
    """An environment with a `channel` that loses messages, which a policy that is reset with it then uses."""

    def __init__(self, env: ParallelEnv, channel: Channel) -> None:
        self.env, self._channel, self._key = env, channel, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self, seed: int) -> Any:
        self._key = hashed(seed)
        return self.env.reset(seed=seed)

    def step(self, actions: dict) -> Any:
        self._key += 1
        return self.env.step(actions)

    def heard(self) -> Tensor:
        return self._channel.heard(torch.tensor([self._key]), len(self.env.possible_agents))


class RemoteEnv:
    def __init__(
        self,
        env: ParallelEnv,
        reading: Reading,
        neighbours: Neighbours | None,
        neighbourhood: Neighbourhood | None,
        trained_in: Description | None = None,
    ) -> None:
        self._lossy = env if isinstance(env, LossyEnv) else None
        self.env = self._lossy.env if self._lossy else env
        self.buffer = ObservationBuffer(self.env, 1, reading, neighbours)
        self.observer = self.buffer.observer(neighbourhood, torch.device("cpu"), trained_in)

    def scene(self) -> Scene:
        return self.buffer.scene(torch.device("cpu"))

    def heard(self) -> Tensor | None:
        return self._lossy.heard() if self._lossy else None

    def _show(self, observations: Mapping, infos: Mapping) -> NDArray:
        """Returns the agents in `observations` that still play, as bool (1, N)."""
        seen = self.buffer
        seen.gather(0, self.env, self.env.agents)
        slots = seen.slots(agent for agent in self.env.agents if agent in observations)
        seen.show(0, slots, observations, infos)
        shown = np.zeros_like(seen.present)
        shown[0, slots] = True
        return shown

    def act(self, observations: Mapping, infos: Mapping | None, choose: Chooser) -> Any:
        if infos is None and self.buffer.has_masks_in_infos:
            raise InputError("this policy was trained with action masks in infos: call policy(observations, infos)")
        seen, mine = self.buffer, self._show(observations, infos or {})
        choices = choose(self.observer.observe(self), torch.from_numpy(mine), torch.from_numpy(seen.kind), seen.agents)
        return seen.remember(mine, choices.numpy())[0]

    def at_random(self, observations: Mapping, infos: Mapping, random: np.random.Generator) -> dict[Any, Any]:
        mine = self._show(observations, infos)
        return self.buffer.remember(mine, self.buffer.random_choices(random))[0]


class RemoteTuples(RemoteEnv):
    """A Gymnasium environment: it takes a tuple of observations, and gives a tuple of actions."""

    env: TupleEnv

    def __init__(self, env: Any, *settings: Any) -> None:
        super().__init__(TupleEnv(env), *settings)

    def act(self, observations: Any, infos: Any, choose: Chooser) -> tuple:
        infos = None if infos is None else self.env.infos(infos)
        return tuple(super().act(self.env.by_agent(observations, "the observations"), infos, choose).values())
