"""What the agents of PettingZoo games were last shown, as tensors for a network."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from numpy.typing import NDArray
from pettingzoo import ParallelEnv
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.machine import require_memory
from mfrl.envs.observers import Neighbourhood, Observer, Spec
from mfrl.envs.pettingzoo.spaces import MASK, Kind, sort_into_kinds
from mfrl.envs.scenes import Scene, SceneObserver
from mfrl.envs.worlds import Chooser

Neighbours = Callable[[Any, Any], Iterable[Hashable]]  # (environment, agent) -> the agent's neighbours


class ObservationBuffer:
    """A slot for each possible agent of W worlds.

    An agent's features are the parts of its observation, then zeros up to the widest kind's, then which kind it is.
    """

    def __init__(self, env: ParallelEnv, worlds: int, neighbours: Neighbours | None) -> None:
        self.kinds, kind_of = sort_into_kinds(env)
        kinds, self.neighbours, self.agents = self.kinds, neighbours, list(kind_of)
        self.slot_of = {agent: slot for slot, agent in enumerate(self.agents)}
        self.kind = np.array(list(kind_of.values()))  # (N,)
        self.action_counts = np.array([len(kind.actions) for kind in kinds])[self.kind]
        self._actions = [kinds[index].actions for index in self.kind]

        self._as_bytes = all(part.is_pixels for kind in kinds for part in kind.parts)
        self.unit = 255 if self._as_bytes else 1
        labels = len(kinds) if len(kinds) > 1 else 0
        features = max(kind.features for kind in kinds) + labels
        shape = worlds, len(self.agents)
        require_memory(prod(shape) * features * 4, torch.device("cpu"), f"the observations of {prod(shape):,} agents")
        self.observation = np.zeros((*shape, features), np.uint8 if self._as_bytes else np.float32)
        if labels:
            self.observation[..., -labels:] = self.unit * np.eye(labels)[self.kind]

        self._exists = np.arange(self.action_counts.max()) < self.action_counts[:, None]  # (N, A)
        self.action_mask = np.tile(self._exists, (worlds, 1, 1))
        self.present = np.zeros(shape, bool)
        self.last_choice = np.full(shape, -1)
        self.links = [np.zeros((2, 0), np.int64)] * worlds  # each world's (agent, neighbour) pairs, as slots

    def slots(self, agents: Iterable[Hashable], source: str = "the environment") -> NDArray:
        try:
            return np.array([self.slot_of[agent] for agent in agents], np.int64)
        except KeyError as error:
            raise InputError(f"{source} names {error}, which is not in possible_agents") from None

    def gather(self, world: int, env: ParallelEnv, agents: Sequence[Hashable]) -> None:
        """Note who is in the game, and who is beside whom."""
        slots = self.slots(agents)
        self.present[world] = False
        self.present[world, slots] = True
        if self.neighbours:
            found = [self.neighbours(env, agent) for agent in agents]
            if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in found):
                raise InputError("neighbours(env, agent) should return a list of agents")
            others = [self.slots(each, "neighbours(env, agent)") for each in found]
            pairs = slots.repeat([len(each) for each in others]), np.concatenate([slots[:0], *others])
            self.links[world] = np.stack(pairs)[:, pairs[0] != pairs[1]]

    def show(self, world: int, slots: NDArray, observations: Mapping, infos: Mapping) -> None:
        for index, kind in enumerate(self.kinds):
            own = slots[self.kind[slots] == index]
            try:
                self._write(world, kind, own, observations, infos)
            except (ValueError, TypeError, LookupError):
                self._blame(world, kind, own, observations, infos)
                raise

    def _blame(self, world: int, kind: Kind, slots: NDArray, observations: Mapping, infos: Mapping) -> None:
        for slot in slots:
            agent = self.agents[slot]
            if agent not in observations:
                raise InputError(f"no observation came for {agent}, which is in the game") from None
            try:
                self._write(world, kind, slot[None], observations, infos)
            except (ValueError, TypeError, LookupError) as error:
                raise InputError(f"the observation of {agent} does not fit its space: {error}") from None

    def _write(self, world: int, kind: Kind, slots: NDArray, observations: Mapping, infos: Mapping) -> None:
        if not len(slots):
            return
        agents = [self.agents[slot] for slot in slots.tolist()]
        seen, start = [observations[agent] for agent in agents], 0
        for part in kind.parts:
            self.observation[world, slots, start : start + part.size] = part.rows(seen, scaled=not self._as_bytes)
            start += part.size
        self.action_mask[world, slots] = self._exists[slots[0]]
        if not isinstance(kind.action_space, Discrete):
            return
        # PettingZoo keeps masks in either place. One that allows nothing marks an agent that is done.
        for places in filter(any, (seen if isinstance(seen[0], dict) else (), [infos.get(each) for each in agents])):
            for slot, place in zip(slots.tolist(), places, strict=True):
                if place and np.any(place.get(MASK, False)):
                    self.action_mask[world, slot, : len(kind.actions)] = place[MASK]

    def remember(self, world: int, slots: NDArray, choices: NDArray) -> dict[Any, Any]:
        """Note the `choices` (N,) of `slots`, and return them as the environment's actions."""
        self.last_choice[world, slots] = chosen = choices[slots]
        pairs = zip(slots.tolist(), chosen.tolist(), strict=True)
        return {self.agents[slot]: self._actions[slot][choice] for slot, choice in pairs}

    def scene(self, device: torch.device) -> Scene:
        def tensor(array: NDArray) -> Tensor:
            return torch.from_numpy(array).to(device)

        links = None
        if self.neighbours:
            pairs = np.concatenate([own + world * len(self.agents) for world, own in enumerate(self.links)], 1)
            links = tensor(pairs.take(pairs[0].argsort(kind="stable"), 1))
        present = tensor(self.present)
        seen, mask, last_choice = map(tensor, (self.observation, self.action_mask, self.last_choice))
        return Scene(seen, mask, last_choice, present, present, links)

    def observer(self, neighbourhood: Neighbourhood | None, device: torch.device) -> Observer:
        """The mean field is over the agent's own kind or, with a neighbour function, its neighbours of each kind."""
        actions, scale = self.action_mask.shape[2], 1 / self.unit
        teams = tuple(Spec(kind.features, actions, scale, kind.image) for kind in self.kinds)
        image = teams[0].image if all(team.image == teams[0].image for team in teams) else None
        spec = Spec(self.observation.shape[2], actions, scale, image, teams=teams)
        team, team_actions = torch.from_numpy(self.kind).to(device), [len(kind.actions) for kind in self.kinds]
        return SceneObserver(spec, team, team_actions, neighbourhood, linked=self.neighbours is not None)


class RemoteEnv:
    """One game that somebody else steps, for a trained policy to play."""

    def __init__(self, env: ParallelEnv, neighbours: Neighbours | None, neighbourhood: Neighbourhood | None) -> None:
        self.env, self.buffer = env, ObservationBuffer(env, 1, neighbours)
        self.observer = self.buffer.observer(neighbourhood, torch.device("cpu"))

    def scene(self) -> Scene:
        return self.buffer.scene(torch.device("cpu"))

    def act(self, observations: Mapping, infos: Mapping, choose: Chooser) -> dict[Any, Any]:
        """Actions for the agents in `observations` that still play."""
        seen = self.buffer
        seen.gather(0, self.env, self.env.agents)
        slots = seen.slots(agent for agent in self.env.agents if agent in observations)
        seen.show(0, slots, observations, infos)
        mine = np.zeros_like(seen.present)
        mine[0, slots] = True
        choices = choose(self.observer.observe(self), torch.from_numpy(mine), torch.from_numpy(seen.kind))
        return seen.remember(0, slots, choices[0].numpy())
