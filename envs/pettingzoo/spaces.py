"""The kinds of agent in a PettingZoo environment, and their spaces as rows of numbers."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from mfrl.core.errors import InputError

MASK = "action_mask"
MOST_ACTIONS = 4096
SMALL_IMAGE, FEW_CHANNELS = 16, 4
UNIT_BOUND, LOOSE_BOUND = 2, 10_000  # a Box's entries are scaled by bounds between these; looser ones say nothing


class Part:
    """One leaf of an observation space."""

    def __init__(self, path: tuple[Any, ...], space: spaces.Space) -> None:
        self.path, self.space, self.size = path, space, spaces.flatdim(space)
        self.divisor: NDArray | None = None
        self.image: Any = None  # (height, width, channels)
        self._channels_first = False
        if not isinstance(space, spaces.Box):
            return
        bound = np.maximum(np.abs(space.low.astype(float)), np.abs(space.high.astype(float)))
        scaled = (bound > UNIT_BOUND) & (bound <= LOOSE_BOUND)
        self.divisor = np.where(scaled, bound, 1).astype(np.float32) if scaled.any() else None
        shape = space.shape
        if len(shape) == 3:
            self._channels_first = shape[0] <= FEW_CHANNELS and min(shape[1:]) > SMALL_IMAGE
            self.image = (*shape[1:], shape[0]) if self._channels_first else shape
        elif len(shape) == 2 and min(shape) > SMALL_IMAGE:
            self.image = (*shape, 1)

    @property
    def is_pixels(self) -> bool:
        return bool(self.image) and self.space.dtype == np.uint8 and bool(np.all(self.divisor == 255))

    def rows(self, observations: Sequence[Any], scaled: bool) -> NDArray:
        """(agents, size). An image has its channels last."""
        values = [reduce(getitem, self.path, each) for each in observations] if self.path else observations
        if not isinstance(self.space, spaces.Box):
            return np.array([spaces.flatten(self.space, value) for value in values]).reshape(len(values), self.size)
        batch = np.asarray(values, np.float32 if scaled else np.uint8)
        if batch.shape[1:] != self.space.shape:
            raise ValueError(f"its shape is {batch.shape[1:]}, not {self.space.shape}")
        if scaled and not np.isfinite(batch).all():
            raise ValueError("it is not finite")
        if scaled and self.divisor is not None:
            batch = batch / self.divisor
        return (batch.transpose(0, 2, 3, 1) if self._channels_first else batch).reshape(len(batch), self.size)


def _parts(space: spaces.Space, agent: Hashable, path: tuple[Any, ...] = ()) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            if (*path, key) != (MASK,):
                yield from _parts(inner, agent, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield Part(path, space)
    else:
        raise InputError(f"{agent} observes a {type(space).__name__}, but only arrays of a fixed size are supported")


@dataclass
class Kind:
    """Agents with the same spaces, whose names differ only in a number at the end."""

    name: str
    observation_space: spaces.Space
    action_space: spaces.Space
    parts: list[Part]  # the largest image first
    actions: list[Any]  # the environment's action for each choice

    @classmethod
    def of(cls, agent: Hashable, name: str, observation_space: spaces.Space, action_space: spaces.Space) -> "Kind":
        parts = sorted(_parts(observation_space, agent), key=lambda part: -part.size if part.image else 0)
        return cls(name, observation_space, action_space, parts, _actions(action_space, agent))

    @property
    def features(self) -> int:
        return max(sum(part.size for part in self.parts), 1)

    @property
    def image(self) -> tuple[int, int, int] | None:
        return self.parts[0].image if self.parts else None


def _actions(space: spaces.Space, agent: Hashable) -> list[Any]:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(f"{agent} has the action space {_one_line(space)}: it should be Discrete or MultiDiscrete")
    counts = [int(space.n)] if isinstance(space, spaces.Discrete) else space.nvec.ravel().tolist()
    if prod(counts) > MOST_ACTIONS:
        raise InputError(f"{agent} has {prod(counts):,} actions, but at most {MOST_ACTIONS:,} are supported")
    if isinstance(space, spaces.Discrete):
        return list(range(space.start, space.start + space.n))
    return [space.start + np.array(index, space.dtype).reshape(space.shape) for index in np.ndindex(*counts)]


def _one_line(space: object) -> str:
    return " ".join(str(space).split())


def sort_into_kinds(env: ParallelEnv) -> tuple[list[Kind], Mapping[Hashable, int]]:
    """The kinds, and the index of each possible agent's."""
    if not getattr(env, "possible_agents", None):
        raise InputError("the environment should list every agent that can appear in possible_agents")
    kinds: list[Kind] = []
    namesakes: dict[str, list[int]] = {}
    kind_of = {}
    for agent in env.possible_agents:
        name = re.sub(r"[-_ ]?\d+$", "", str(agent)) or "agent"
        own = env.observation_space(agent), env.action_space(agent)
        candidates = namesakes.setdefault(name, [])
        for index in candidates:
            if own == (kinds[index].observation_space, kinds[index].action_space):
                break
        else:
            index = len(kinds)
            kinds.append(Kind.of(agent, str(agent) if candidates else name, *own))
            candidates.append(index)
        kind_of[agent] = index
    return kinds, kind_of
