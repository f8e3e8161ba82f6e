"""A user's PettingZoo parallel environment as batched worlds."""

import secrets
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pettingzoo import AECEnv, ParallelEnv
from PIL import Image
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings
from mfrl.envs.pettingzoo.observations import Neighbours, Sightings, SightingsSensor
from mfrl.envs.worlds import Neighbourhood, Outcome, Sensor, Worlds


class AdapterSettings(Settings):
    id: str | None = None  # a module that defines `parallel_env`, and perhaps `neighbours`
    options: dict[str, Any] | None = None  # the arguments of `parallel_env`
    # From Python, these stand in for the module's.
    parallel_env: Callable[..., Any] | None = None
    neighbours: Neighbours | None = None

    def functions(self) -> tuple[Callable[..., Any], Neighbours | None]:
        if self.parallel_env:
            return self.parallel_env, self.neighbours
        if not self.id or not all(part.isidentifier() for part in self.id.split(".")):
            raise InputError(f"env.id={self.id or 'null'}: it should name a module, as in env.id=package.module")
        if str(Path.cwd()) not in sys.path:  # an installed command does not look there, but `python -m` does
            sys.path.append(str(Path.cwd()))
        try:
            module = import_module(self.id)
        except Exception as error:
            raise InputError(f"env.id={self.id}: importing it failed with {_one_line(error)}") from error
        if not callable(getattr(module, "parallel_env", None)):
            raise InputError(f"env.id={self.id}: the module has no function parallel_env")
        return module.parallel_env, self.neighbours or getattr(module, "neighbours", None)


class Adapter(Worlds):
    """Each world is one copy of the environment, and each kind of agent is a team."""

    restorable = False

    def __init__(self, settings: AdapterSettings, worlds: int, device: torch.device, seed: int | None) -> None:
        parallel_env, self.own_neighbours = settings.functions()
        self.device = device
        self.envs = [_build(parallel_env, settings.options or {}) for _ in range(worlds)]
        if len(set(map(id, self.envs))) < worlds:
            raise InputError("parallel_env() should make a new environment each time, but it returned the same one")
        self.sightings = seen = Sightings(self.envs[0], worlds, self.own_neighbours)
        self.team_names = [kind.name for kind in seen.kinds]
        self.team, self.action_counts = (torch.from_numpy(part).to(device) for part in (seen.kind, seen.action_counts))

        self._seed = secrets.randbits(31) if seed is None else seed
        self._games = torch.zeros(worlds, dtype=torch.int64)  # begun in each world
        # An agent that runs out of time stays `alive` for a step, so that its last observation is valued.
        self._out_of_time, self._acted, self._took_part = np.zeros((3, *seen.present.shape), bool)
        self._reward, self._return = np.zeros((2, *seen.present.shape), np.float32)
        self.alive = torch.zeros(seen.present.shape, dtype=torch.bool, device=device)
        self.finished = torch.zeros(worlds, dtype=torch.bool, device=device)
        # One step on trial, so that an environment that breaks the API is refused before a run starts.
        self._begin(0)
        self.play(torch.from_numpy(seen.allowed.argmax(2)))
        self.reset()

    @property
    def acting(self) -> Tensor:
        return torch.from_numpy(self.sightings.present).to(self.device, copy=True)

    def play(self, actions: Tensor) -> Outcome:
        choices, present = actions.cpu().numpy(), self.sightings.present
        self._acted, self._reward = present.copy(), np.zeros_like(self._reward)
        self._out_of_time[present.any(1)] = False
        for world in np.flatnonzero(present.any(1)).tolist():
            self._step(world, choices[world])
        self._took_part |= self._acted
        self._return += self._reward
        self._publish()
        terminated = self._acted & ~present & ~self._out_of_time
        return Outcome(torch.from_numpy(self._reward).to(self.device), torch.from_numpy(terminated).to(self.device))

    def _step(self, world: int, choices: np.ndarray) -> None:
        env, seen = self.envs[world], self.sightings
        slots = np.flatnonzero(seen.present[world])
        actions = seen.remember(world, slots, choices)
        agents = list(actions)
        observations, rewards, terminations, truncations, infos = _dicts(
            env.step(actions), "step", ("observations", "rewards", "terminations", "truncations", "infos")
        )
        try:
            self._reward[world, slots] = [rewards.get(agent, 0) for agent in agents]
        except (TypeError, ValueError):
            raise InputError("step() should give each agent one number as its reward") from None
        for slot in np.flatnonzero(~np.isfinite(self._reward[world]))[:1]:
            raise InputError(f"the reward of {seen.agents[slot]} is {rewards[seen.agents[slot]]}: it should be finite")
        ended = {agent for agent, flag in terminations.items() if flag}
        cut = {agent for agent, flag in truncations.items() if flag} - ended
        seen.gather(world, env, [agent for agent in env.agents if agent not in ended and agent not in cut])
        self._out_of_time[world, seen.slots(cut & observations.keys() & set(agents))] = True
        seen.show(world, np.flatnonzero(seen.present[world] | self._out_of_time[world]), observations, infos)

    def restart(self, which: Tensor) -> None:
        for world in np.flatnonzero(which.cpu().numpy()).tolist():
            self._begin(world)
        self._publish()

    def _begin(self, world: int) -> None:
        env, seen = self.envs[world], self.sightings
        self._games[world] += 1
        seed = int(np.random.default_rng([self._seed, world, int(self._games[world])]).integers(1, 2**31 - 1))
        observations, infos = _dicts(env.reset(seed=seed), "reset", ("observations", "infos"))
        if not env.agents:
            raise InputError("the environment has no agents after reset()")
        seen.gather(world, env, env.agents)
        seen.show(world, seen.slots(env.agents), observations, infos)
        seen.last_choice[world] = -1
        self._out_of_time[world] = self._took_part[world] = self._return[world] = 0

    def _publish(self) -> None:
        self.alive.copy_(torch.from_numpy(self.sightings.present | self._out_of_time))
        self.finished.copy_(torch.from_numpy(~self.sightings.present.any(1)))

    def sensor(self, neighbourhood: Neighbourhood | None) -> Sensor:
        return SightingsSensor(self.sightings, neighbourhood, self.device)

    def state_dict(self) -> dict[str, Tensor]:
        return {"games": self._games}

    def figures(self) -> dict[str, tuple[Tensor, Tensor | int]]:
        just_ended = self._acted.any(1, keepdims=True) & ~self.sightings.present.any(1, keepdims=True)
        figures: dict[str, tuple[Tensor, Tensor | int]] = {}
        for index, name in enumerate(self.team_names):
            own = self.sightings.kind == index
            for figure, values, counted in (
                ("reward", self._reward, self._acted & own),
                ("return", self._return, self._took_part & own & just_ended),
            ):
                figures[f"play/{name}_{figure}"] = torch.tensor(values[counted].sum()), int(counted.sum())
        return figures

    def picture(self) -> Image.Image | None:
        env = self.envs[0]
        drawn = getattr(env, "render_mode", None) == "rgb_array" and env.agents
        return Image.fromarray(np.asarray(env.render(), np.uint8)) if drawn else None


def _build(parallel_env: Callable[..., Any], options: Mapping[str, Any]) -> ParallelEnv:
    try:
        env = parallel_env(**options)
    except Exception as error:
        raise InputError(f"parallel_env() failed with {_one_line(error)}") from error
    if isinstance(env, AECEnv):
        raise InputError("parallel_env() made a turn-based (AEC) environment, but only parallel ones are supported")
    if not all(hasattr(env, name) for name in ("reset", "step")) or not callable(getattr(env, "action_space", None)):
        raise InputError(f"parallel_env() should make a PettingZoo ParallelEnv, not {type(env).__name__}")
    return env


def _dicts(result: Any, method: str, names: tuple[str, ...]) -> tuple[Mapping, ...]:
    if not (isinstance(result, tuple) and len(result) == len(names) and all(isinstance(x, Mapping) for x in result)):
        raise InputError(f"{method}() should return dicts by agent, as from PettingZoo 1.24 on: {', '.join(names)}")
    return result


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
