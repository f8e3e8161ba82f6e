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
from mfrl.envs.pettingzoo.spaces import MASK, Kind, sort_into_kinds
from mfrl.envs.worlds import Neighbourhood, Sensor, Spec

Neighbours = Callable[[Any, Any], Iterable[Hashable]]  # (environment, agent) -> the agent's neighbours


class Sightings:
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
        self.allowed = np.tile(self._exists, (worlds, 1, 1))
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
        self.allowed[world, slots] = self._exists[slots[0]]
        if not isinstance(kind.action_space, Discrete):
            return
        # PettingZoo keeps masks in either place. One that allows nothing marks an agent that is done.
        for places in filter(any, (seen if isinstance(seen[0], dict) else (), [infos.get(each) for each in agents])):
            for slot, place in zip(slots.tolist(), places, strict=True):
                if place and np.any(place.get(MASK, False)):
                    self.allowed[world, slot, : len(kind.actions)] = place[MASK]

    def remember(self, world: int, slots: NDArray, choices: NDArray) -> dict[Any, Any]:
        """Note the `choices` (N,) of `slots`, and return them as the environment's actions."""
        self.last_choice[world, slots] = chosen = choices[slots]
        pairs = zip(slots.tolist(), chosen.tolist(), strict=True)
        return {self.agents[slot]: self._actions[slot][choice] for slot, choice in pairs}


class SightingsSensor(Sensor):
    """The mean field is over the agent's own kind or, with a neighbour function, over its neighbours of each kind."""

    def __init__(self, sightings: Sightings, neighbourhood: Neighbourhood | None, device: torch.device) -> None:
        self.sightings, self.device = sightings, device
        self._linked = bool(sightings.neighbours and neighbourhood and neighbourhood.over == "neighbours")
        actions = sightings.allowed.shape[2]
        widths = [len(kind.actions) for kind in sightings.kinds] if self._linked else [actions] * bool(neighbourhood)
        self._types, self._first_type = sum(widths), np.cumsum([0, *widths])
        populations = tuple(torch.eye(width) for width in widths)
        scale = 1 / sightings.unit
        teams = tuple(Spec(kind.features, actions, populations, scale, kind.image) for kind in sightings.kinds)
        image = teams[0].image if all(team.image == teams[0].image for team in teams) else None
        self.spec = Spec(sightings.observation.shape[2], actions, populations, scale, image, teams)

    def _tensor(self, array: NDArray) -> Tensor:
        # A copy, because the trainer stores what was seen after the worlds have moved on.
        return torch.from_numpy(array).to(self.device, copy=True)

    def read(self) -> tuple[Tensor, Tensor]:
        return self._tensor(self.sightings.observation), self._tensor(self.sightings.allowed)

    def census(self, choices: Tensor | None = None) -> Tensor:
        seen = self.sightings
        choice = seen.last_choice if choices is None else choices.cpu().numpy()
        counted = seen.present & (choice >= 0)
        counts = np.zeros((*choice.shape, self._types), np.float32)
        if self._linked:
            for world, links in enumerate(seen.links):
                agent, other = links[:, counted[world, links[1]]]
                cell = agent * self._types + self._first_type[seen.kind[other]] + choice[world, other]
                counts[world] = np.bincount(cell, minlength=counts[world].size).reshape(-1, self._types)
        elif self._types:
            counts[counted, choice[counted]] = 1
            for index in range(len(seen.kinds)):
                own = counts[:, seen.kind == index]
                counts[:, seen.kind == index] = own.sum(1, keepdims=True) - own
        return self._tensor(counts)


class ObservedGame:
    """One game that somebody else steps, for a trained policy to play."""

    def __init__(self, env: ParallelEnv, neighbours: Neighbours | None, neighbourhood: Neighbourhood | None) -> None:
        self.env, self.sightings = env, Sightings(env, 1, neighbours)
        self.sensor = SightingsSensor(self.sightings, neighbourhood, torch.device("cpu"))

    def act(self, observations: Mapping, infos: Mapping, choose: Callable[[Tensor, Tensor], Tensor]) -> dict[Any, Any]:
        """Actions for the agents in `observations` that still play. `choose` takes those, (1, N), and the kinds."""
        seen = self.sightings
        seen.gather(0, self.env, self.env.agents)
        slots = seen.slots(agent for agent in self.env.agents if agent in observations)
        seen.show(0, slots, observations, infos)
        mine = np.zeros_like(seen.present)
        mine[0, slots] = True
        return seen.remember(0, slots, choose(torch.from_numpy(mine), torch.from_numpy(seen.kind))[0].numpy())
