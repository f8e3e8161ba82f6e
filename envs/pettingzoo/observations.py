"""What the agents of PettingZoo games were last shown, as tensors for a network."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pettingzoo import ParallelEnv
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.machine import require_memory
from mfrl.envs.observers import ActionLayout, Neighbourhood, Observer, Spec
from mfrl.envs.pettingzoo.identities import WIDTH, identities
from mfrl.envs.pettingzoo.spaces import MASK, Kind, Reading, is_mapping, sort_into_kinds
from mfrl.envs.scenes import Scene, SceneObserver
from mfrl.envs.vector_scenes import VectorSceneObserver
from mfrl.envs.worlds import Description

Neighbours = Callable[[Any, Any], Iterable[Hashable]]  # (environment, agent) -> the agent's neighbours


class ObservationBuffer:
    """A slot for each possible agent of W worlds: the parts of its observation, then zeros up to the widest kind's."""

    def __init__(self, env: ParallelEnv, worlds: int, reading: Reading, neighbours: Neighbours | None) -> None:
        self.kinds, kind_of = sort_into_kinds(env, reading)
        kinds, self.neighbours, self.agents = self.kinds, neighbours, list(kind_of)
        self.slot_of = {agent: slot for slot, agent in enumerate(self.agents)}
        self._all_slots = list(self.slot_of.values())
        self.kind = np.array(list(kind_of.values()))  # (N,)
        self.action_counts = np.array([max(kind.actions.sizes, default=1) for kind in kinds])[self.kind]
        parts, reals = (
            max(map(len, each)) for each in zip(*((k.actions.sizes, k.actions.limits) for k in kinds), strict=True)
        )
        self._shape = ActionLayout(parts, int(self.action_counts.max()), reals)
        self.layout = self._shape if (parts, reals) != (1, 0) else None
        self._actions = [kinds[index].actions for index in self.kind]

        self._as_bytes = all(part.is_pixels for kind in kinds for part in kind.parts)
        self.unit = 255 if self._as_bytes else 1
        features = max(kind.features for kind in kinds)
        shape = worlds, len(self.agents)
        require_memory(prod(shape) * features * 4, torch.device("cpu"), f"the observations of {prod(shape):,} agents")
        self.observation = np.zeros((*shape, features), np.uint8 if self._as_bytes else np.float32)
        self.headcounts: list[int] | None = np.bincount(self.kind).tolist() if reading.identities else None  # by kind

        self._exists = np.array([self._mask_of(kind) for kind in kinds])[self.kind]  # (N, A)
        self.action_mask = np.tile(self._exists, (worlds, 1, 1))
        self.present, self.has_masks_in_infos = np.zeros(shape, bool), False
        self.no_choice = np.float32("nan") if self.layout else np.int64(-1)
        self.last_choice = np.full((*shape, parts + reals) if self.layout else shape, self.no_choice)
        self.links = [np.zeros((2, 0), np.int64)] * worlds  # each world's (agent, neighbour) pairs, as slots

    def _mask_of(self, kind: Kind) -> NDArray:
        """bool (A,): the actions that `kind` has. A part that it lacks has one option."""
        (parts, options, reals), sizes = self._shape, kind.actions.sizes
        finite = np.arange(options) < np.array([*sizes, *[1] * (parts - len(sizes))])[:, None]
        return np.concatenate([finite.ravel(), np.arange(reals) < len(kind.actions.limits)])

    def slots(self, agents: Iterable[Hashable], source: str = "the environment") -> list[int]:
        try:
            return [self.slot_of[agent] for agent in agents]
        except KeyError as error:
            raise InputError(f"{source} names {error}, which is not in possible_agents") from None

    def index(self, slots: list[int]) -> slice | list[int]:
        """A slice for all the slots, which NumPy takes several times as quickly."""
        return slice(None) if slots == self._all_slots else slots

    def by_world(self, marked: NDArray) -> list[list[int]]:
        """The slots that are `marked`, bool (W, N)."""
        return [list(compress(self._all_slots, row)) for row in marked.tolist()]

    def gather(self, world: int, env: ParallelEnv, agents: Sequence[Hashable]) -> list[int]:
        """Note who is in the game, and who is beside whom. Returns the slots of `agents`."""
        slots = self.slots(agents)
        self.present[world] = False
        self.present[world, self.index(slots)] = True
        if self.neighbours and agents:  # a game's last state keeps the neighbours of the one before
            found = [self.neighbours(env, agent) for agent in agents]
            if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in found):
                raise InputError("neighbours(env, agent) should return a list of agents")
            others = [self.slots(each, "neighbours(env, agent)") for each in found]
            pairs = np.repeat(slots, [len(each) for each in others]), np.fromiter(chain(*others), np.int64)
            self.links[world] = np.stack(pairs)[:, pairs[0] != pairs[1]]
        return slots

    def show(self, world: int, slots: list[int], observations: Mapping, infos: Mapping) -> None:
        for index, kind in enumerate(self.kinds):
            own = list(compress(slots, self.kind[slots] == index)) if len(self.kinds) > 1 else slots
            try:
                self._write(world, kind, own, observations, infos)
            except (ValueError, TypeError, LookupError):
                self._diagnose(world, kind, own, observations, infos)
                raise

    def _diagnose(self, world: int, kind: Kind, slots: list[int], observations: Mapping, infos: Mapping) -> None:
        for slot in slots:
            agent = self.agents[slot]
            if agent not in observations:
                raise InputError(f"no observation came for {agent}, which is in the game") from None
            try:
                self._write(world, kind, [slot], observations, infos)
            except (ValueError, TypeError, LookupError) as error:
                raise InputError(f"the observation of {agent} does not fit its space: {error}") from None

    def _write(self, world: int, kind: Kind, slots: list[int], observations: Mapping, infos: Mapping) -> None:
        if not slots:
            return
        agents, rows = [self.agents[slot] for slot in slots], self.index(slots)
        seen, start = [observations[agent] for agent in agents], 0
        inner = kind.inner(seen)
        for part in kind.parts:
            self.observation[world, rows, start : start + part.size] = part.rows(inner, scaled=not self._as_bytes)
            start += part.size
        self.action_mask[world, rows] = self._exists[slots[0]]
        # PettingZoo keeps masks in either place.
        told = [infos.get(agent) for agent in agents]
        self.has_masks_in_infos |= any(MASK in info for info in told if info)
        for places in filter(any, (seen if is_mapping(seen[0]) else (), told)):
            for slot, place in zip(slots, places, strict=True):
                for index, mask in enumerate(kind.actions.masks(place[MASK]) if place and MASK in place else ()):
                    self.action_mask[world, slot, index * self._shape.options :][: len(mask)] = mask

    def remember(self, acting: NDArray, choices: NDArray) -> defaultdict[int, dict[Any, Any]]:
        """Note the `choices` (W, N, ...) of those `acting`, and return them as each world's actions."""
        self.last_choice[acting] = chosen = choices[acting]
        chosen, parts = chosen if self.layout else chosen[:, None], self._shape.parts
        columns = *acting.nonzero(), chosen[:, :parts].astype(int), chosen[:, parts:]
        actions: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        for world, slot, options, reals in zip(*(column.tolist() for column in columns), strict=True):
            actions[world][self.agents[slot]] = self._actions[slot].build(options, reals)
        return actions

    def check_action(self, agent: Hashable, action: Any) -> None:
        """Its type and its precision may differ from the space's."""
        actions = self._actions[self.slot_of[agent]]
        with suppress(ValueError, TypeError, LookupError, OverflowError):
            rebuilt = actions.build(*actions.split(action))
            if rebuilt in actions.space and np.allclose(numbers(rebuilt), numbers(action), atol=1e-6):
                return
        raise InputError(" ".join(f"action {action!r} for {agent}: it should lie in {actions.space}".split()))

    def choices(self, slots: Sequence[int], actions: Sequence[Any]) -> NDArray:
        """The reverse of `remember`."""
        rows = np.zeros((len(slots), self._shape.parts + self._shape.reals), self.last_choice.dtype)
        for row, slot, action in zip(rows, slots, actions, strict=True):
            self.check_action(self.agents[slot], action)
            options, reals = self._actions[slot].split(action)
            row[: len(options)], row[self._shape.parts :][: len(reals)] = options, reals
        return rows if self.layout else rows[:, 0]

    def random_choices(self, random: np.random.Generator) -> NDArray:
        """(W, N, ...): even over what the masks allow and between bounds, and else normal."""
        (parts, options, reals), shape = self._shape, self.present.shape
        allowed = self.action_mask[..., : parts * options].reshape(*shape, parts, options)
        finite = ((1 + random.random(allowed.shape)) * allowed).argmax(3)
        if not self.layout:
            return finite[..., 0]
        size = *shape, reals
        drawn = np.where(np.isinf(self._limits()), random.normal(size=size), random.uniform(-1, 1, size))
        return np.concatenate([finite, drawn], 2, dtype=np.float32)

    def _limits(self) -> NDArray:
        """float32 (N, reals): 1 for a bounded real, infinity for another, and 0 for one that the agent lacks."""
        padded = [[*kind.actions.limits, *[0] * self._shape.reals][: self._shape.reals] for kind in self.kinds]
        return np.array(padded, np.float32)[self.kind]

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

    def observer(
        self, neighbourhood: Neighbourhood | None, device: torch.device, trained_in: Description | None = None
    ) -> Observer:
        """The mean field is over the agent's own kind or, with a neighbour function, its neighbours of each kind."""
        if trained_in and trained_in["kinds"] not in (None, self.describe()):
            then, now = ", ".join(trained_in["kinds"]), ", ".join(self.describe())
            raise InputError(f"this policy was trained for {then}, but here are {now}")
        headcounts = trained_in.get("headcounts") if trained_in else self.headcounts
        tags, extra = self._tags(headcounts), WIDTH if headcounts else 0
        spec = partial(Spec, actions=self.action_mask.shape[2], scale=1 / self.unit, layout=self.layout)
        teams = tuple(spec(kind.features + extra, image=kind.image) for kind in self.kinds)
        image = teams[0].image if all(team.image == teams[0].image for team in teams) else None
        shared = spec(tags.shape[1], image=image, teams=teams)
        team, linked = torch.from_numpy(self.kind).to(device), self.neighbours is not None
        observer: SceneObserver
        if self.layout:
            limits = torch.from_numpy(self._limits()).to(device)
            observer = VectorSceneObserver(shared, team, len(teams), neighbourhood, linked, limits)
        else:
            observer = SceneObserver(
                shared, team, [kind.actions.sizes[0] for kind in self.kinds], neighbourhood, linked
            )
        observer.tags = torch.from_numpy(tags).to(device) if tags.any() else None
        return observer

    def _tags(self, headcounts: list[int] | None) -> NDArray:
        """(N, features): zeros for the observation, then which agent it is, and in the last columns which kind."""
        labels, extra = len(self.kinds) if len(self.kinds) > 1 else 0, WIDTH if headcounts else 0
        tags = np.zeros((len(self.agents), self.observation.shape[2] + extra + labels), self.observation.dtype)
        for index, known in enumerate(headcounts or ()):
            own, first = np.flatnonzero(self.kind == index), self.kinds[index].features
            tags[own, first : first + WIDTH] = identities([self.agents[slot] for slot in own], known)
        if labels:
            tags[:, -labels:] = np.eye(labels)[self.kind]
        return self.unit * tags

    def describe(self) -> list[str]:
        return [kind.describe() for kind in self.kinds]


def numbers(nested: Any) -> NDArray:
    """All those in an action or a state, along one axis."""
    if isinstance(nested, Mapping):
        nested = tuple(nested[key] for key in sorted(nested))
    if isinstance(nested, tuple | list):
        return np.concatenate([np.zeros(0), *map(numbers, nested)])
    return np.asarray(nested, float).ravel()
