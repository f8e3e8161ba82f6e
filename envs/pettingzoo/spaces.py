"""The kinds of agent in a PettingZoo environment, and their spaces as rows of numbers."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import ParallelEnv
from pydantic import Field

from mfrl.core.errors import InputError, one_line
from mfrl.core.settings import Settings
from mfrl.envs.pettingzoo import format1
from mfrl.envs.pettingzoo.actions import ActionSpace

MASK, INNER = "action_mask", "observation"
SMALL_IMAGE = 16
UNIT_BOUND, LOOSE_BOUND = 2, 10_000  # a Box's entries are scaled by bounds between these; looser ones say nothing


def is_mapping(value: Any) -> bool:
    """Nearly all are dicts or arrays, for which the abstract class is slow to answer."""
    return type(value) is dict or (type(value) is not np.ndarray and isinstance(value, Mapping))


class Reading(Settings):
    """How the spaces become rows of numbers. A policy keeps these with its weights."""

    joint_actions: int = Field(default=64, ge=1, le=2**16)
    channels: Literal["auto", "first", "last"] = "auto"
    identities: bool = True
    format1_rules: list[format1.Rule] = Field(default_factory=list)  # set as an old file is read

    def has_channels_first(self, shape: tuple[int, ...]) -> bool:
        if "channels" in self.format1_rules:
            return format1.has_channels_first(shape)
        first, middle, last = shape
        if self.channels == "auto":  # the two sides of a picture are the axes that are equal, or else the longer ones
            return first != middle and (middle == last or first < last)
        return self.channels == "first"


class Part:
    """One leaf of an observation space."""

    def __init__(self, path: tuple[Any, ...], space: spaces.Space, reading: Reading) -> None:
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
            self._channels_first = reading.has_channels_first(shape)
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
        if self.size == 1 and batch.size == len(batch):  # a bare number will do
            batch = batch.reshape(-1, *self.space.shape)
        if batch.shape[1:] != self.space.shape:
            raise ValueError(f"its shape is {batch.shape[1:]}, not {self.space.shape}")
        if scaled and np.count_nonzero(np.isfinite(batch)) < batch.size:  # a third of the time of all()
            raise ValueError("it is not finite")
        if scaled and self.divisor is not None:
            batch = batch / self.divisor
        return (batch.transpose(0, 2, 3, 1) if self._channels_first else batch).reshape(len(batch), self.size)


def _parts(space: spaces.Space, agent: Hashable, reading: Reading, path: tuple[Any, ...] = ()) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            if (*path, key) != (MASK,):
                yield from _parts(inner, agent, reading, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary) or (
        isinstance(space, spaces.OneOf) and space.is_np_flattenable
    ):
        yield Part(path, space, reading)
    else:
        raise InputError(f"{agent} observes a {type(space).__name__}, but only arrays of a fixed size are supported")


@dataclass
class Kind:
    """Agents with the same spaces, whose names differ only in a number at the end."""

    name: str
    observation_space: spaces.Space
    parts: list[Part]  # the largest image first
    actions: ActionSpace

    @classmethod
    def of(cls, agent: Hashable, name: str, sees: spaces.Space, does: spaces.Space, reading: Reading) -> "Kind":
        parts = sorted(_parts(sees, agent, reading), key=lambda part: -part.size if part.image else 0)
        return cls(name, sees, parts, ActionSpace(does, agent, reading.joint_actions))

    @property
    def features(self) -> int:
        return max(sum(part.size for part in self.parts), 1)

    @property
    def image(self) -> tuple[int, int, int] | None:
        return self.parts[0].image if self.parts else None

    def inner(self, observations: list[Any]) -> list[Any]:
        """PettingZoo's tutorial puts what the space describes beside a mask, in a dict that it does not describe."""
        first, space = observations[0], self.observation_space
        is_wrapped = is_mapping(first) and INNER in first
        if is_wrapped and not (isinstance(space, spaces.Dict) and INNER in space.spaces):
            return [each[INNER] for each in observations]
        return observations

    def describe(self) -> str:
        """What a network for this kind depends on."""
        reals = f" and {len(self.actions.limits)} reals" * bool(self.actions.limits)
        return f"{self.name} ({self.features} features, actions {self.actions.sizes}{reals})"


def sort_into_kinds(env: ParallelEnv, reading: Reading) -> tuple[list[Kind], Mapping[Hashable, int]]:
    """The kinds, and the index of each possible agent's."""
    if not getattr(env, "possible_agents", None):
        raise InputError("the environment should list every agent that can appear in possible_agents")
    kinds: list[Kind] = []
    namesakes: dict[str, list[int]] = {}
    kind_of = {}
    for agent in env.possible_agents if "kind_order" in reading.format1_rules else sorted(env.possible_agents, key=str):
        name = re.sub(r"[-_ ]?\d+$", "", str(agent)) or "agent"
        own = _spaces_of(env, agent)
        candidates = namesakes.setdefault(name, [])
        for index in candidates:
            if own == (kinds[index].observation_space, kinds[index].actions.space):
                break
        else:
            index = len(kinds)
            kinds.append(Kind.of(agent, str(agent) if candidates else name, *own, reading))
            candidates.append(index)
        kind_of[agent] = index
    return kinds, {agent: kind_of[agent] for agent in env.possible_agents}


def _spaces_of(env: ParallelEnv, agent: Hashable) -> tuple[spaces.Space, spaces.Space]:
    try:
        return env.observation_space(agent), env.action_space(agent)
    except Exception as error:
        raise InputError(f"asking for the spaces of {agent} failed with {one_line(error)}") from error
