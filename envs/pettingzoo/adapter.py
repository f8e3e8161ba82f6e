"""A user's PettingZoo parallel environment as batched worlds."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
import torch
from pettingzoo import AECEnv, ParallelEnv
from PIL import Image
from torch import Tensor

from mfrl.core.errors import InputError, one_line
from mfrl.core.hashing import hashed
from mfrl.core.parts import import_users_module, register
from mfrl.core.settings import parse
from mfrl.envs.channel import Channel
from mfrl.envs.observers import Neighbourhood, Observer
from mfrl.envs.pettingzoo.infos import InfoNumbers
from mfrl.envs.pettingzoo.observations import Neighbours, ObservationBuffer, numbers
from mfrl.envs.pettingzoo.remote import LossyEnv, RemoteEnv, RemoteTuples
from mfrl.envs.pettingzoo.spaces import Reading, is_mapping
from mfrl.envs.pettingzoo.tuples import TupleEnv
from mfrl.envs.scenes import Scene
from mfrl.envs.worlds import INFO, Description, GameMetrics, Metrics, Named, Outcome, Worlds


class AdapterSettings(Reading, Channel):
    id: str | None = None  # a module that defines `parallel_env`, and perhaps `neighbours`
    options: dict[str, Any] | None = None  # the arguments of `parallel_env`
    # From Python, these stand in for the module's.
    parallel_env: Callable[..., Any] | None = None
    neighbours: Neighbours | None = None

    def functions(self) -> tuple[Callable[..., Any], Neighbours | None]:
        if self.parallel_env:
            return self.parallel_env, self.neighbours
        if not self.id:
            raise InputError("env.id=null: it should name a module, as in env.id=package.module")
        module = import_users_module(self.id, "env.id")
        if not callable(getattr(module, "parallel_env", None)):
            raise InputError(f"env.id={self.id}: the module has no function parallel_env")
        return module.parallel_env, self.neighbours or getattr(module, "neighbours", None)

    def source(self) -> tuple[ModuleType | None, Any]:
        """The module that `id` names, and the code of its game, for a run to record."""
        module = import_users_module(str(self.id), "env.id")
        return module, getattr(module, "parallel_env", None)

    def reading(self) -> Reading:
        return Reading(**self.model_dump(include=set(Reading.model_fields)))

    def build(self) -> Any:
        """One copy, for the caller to step."""
        return LossyEnv(self.first_copy(), self) if self.message_loss else self.first_copy()

    def first_copy(self) -> ParallelEnv:
        """After a reset, since some have no spaces until then."""
        env = _build(self.functions()[0], self.options or {})
        try:
            checked_reset(env, 0)
        except BaseException:
            close(env)
            raise
        return env


@register("pettingzoo")
class Adapter(Worlds):
    """Each world is one copy of the environment, and each kind of agent is a team."""

    Settings = AdapterSettings
    family, restorable, is_pettingzoo = "pettingzoo", False, True

    def __init__(self, settings: AdapterSettings, worlds: int, device: torch.device, seed: int | None) -> None:
        super().__init__(settings, worlds, device, seed)
        self.envs: list[ParallelEnv] = []
        try:
            self._open(settings, worlds, seed)
        except BaseException:
            self.close()
            raise

    def _open(self, settings: AdapterSettings, worlds: int, seed: int | None) -> None:
        (parallel_env, self.own_neighbours), device = settings.functions(), self.device
        self.envs.append(settings.first_copy())
        while len(self.envs) < worlds:
            env = _build(parallel_env, settings.options or {})
            if _inner(env) is _inner(self.envs[-1]):
                raise InputError("parallel_env() should make a new environment each time, but it returned the same one")
            self.envs.append(env)
        self.shown: list[Mapping] = [{}] * worlds  # each one's last observations
        self.cycle = torch.zeros(worlds, dtype=torch.int64, device="cpu")
        self.cycles, self._infos = self.cycle.numpy(), InfoNumbers(worlds)
        self.buffer = seen = ObservationBuffer(self.envs[0], worlds, settings.reading(), self.own_neighbours)
        self.team_names = [kind.name for kind in seen.kinds]
        self.team, self.action_counts = (torch.from_numpy(part).to(device) for part in (seen.kind, seen.action_counts))

        self._seed = secrets.randbits(31) if seed is None else seed
        self._games = torch.zeros(worlds, dtype=torch.int64)  # begun in each world
        self._game_seeds = np.zeros(worlds, np.int64)
        # An agent that runs out of time stays `alive` for a step, so that its last observation is valued.
        self._out_of_time, self._acted, self._took_part = np.zeros((3, *seen.present.shape), bool)
        self._unended = np.zeros_like(self._acted)  # an agent's return goes on, though it be out of `agents` for now
        self._reward, self._return = np.zeros(seen.present.shape, np.float32), np.zeros(seen.present.shape)
        self.alive = torch.zeros(seen.present.shape, dtype=torch.bool, device=device)
        self.finished = torch.zeros(worlds, dtype=torch.bool, device=device)
        # One step on trial, so that an environment that breaks the API is refused before a run starts.
        self._begin(0)
        self.play(torch.from_numpy(seen.random_choices(np.random.default_rng(0))))
        self.reset()

    def close(self) -> None:
        with ExitStack() as closing:  # all of them, even if one fails
            while self.envs:
                closing.callback(close, self.envs.pop())

    def _tensor(self, flags: np.ndarray) -> Tensor:
        return torch.from_numpy(flags).to(self.device, copy=True)

    @property
    def acting(self) -> Tensor:
        return self._tensor(self.buffer.present)

    @property
    def out_of_time(self) -> Tensor:
        return self._tensor(self._out_of_time)

    @property
    def away(self) -> Tensor | None:
        away = self._unended & ~self.buffer.present
        return self._tensor(away) if away.any() else None

    def play(self, actions: Tensor, order: Tensor | None = None) -> Outcome:
        choices, present = actions.cpu().numpy(), self.buffer.present
        self._acted, self._reward = present.copy(), np.zeros_like(self._reward)
        self._out_of_time[present.any(1)] = False
        self._unended |= present
        before = self._unended.copy()
        self.cycles += present.any(1)
        unended = self.buffer.by_world(self._unended)
        for world, chosen in self.buffer.remember(present, choices).items():
            self._step(world, chosen, unended[world])
        for world, slot in np.argwhere(~np.isfinite(self._reward))[:1]:
            agent, reward = self.buffer.agents[slot], self._reward[world, slot]
            raise InputError(f"the reward of {agent} is {reward}: it should be finite")
        self._unended[~present.any(1)] = False
        self._took_part |= self._acted
        self._return += self._reward
        self._publish()
        return Outcome(self._tensor(self._reward), self._tensor(before & ~self._unended & ~self._out_of_time))

    def _step(self, world: int, actions: dict, slots: list[int]) -> None:
        """`slots` are those whose returns go on. With few agents, each call of NumPy here is a share of the run."""
        env, seen = self.envs[world], self.buffer
        observations, rewards, terminations, truncations, infos = checked_step(env, actions)
        self.shown[world] = observations
        agents = [seen.agents[slot] for slot in slots]
        try:
            self._reward[world, seen.index(slots)] = [rewards.get(agent, 0) for agent in agents]
        except (TypeError, ValueError):
            raise InputError("step() should give each agent one number as its reward") from None
        ended = {agent for agent, flag in terminations.items() if flag}
        cut = {agent for agent, flag in truncations.items() if flag} - ended
        playing = [agent for agent in env.agents if agent not in ended and agent not in cut]
        shown = seen.gather(world, env, playing)
        if ended or cut:
            self._unended[world, seen.slots((ended | cut).intersection(agents))] = False
            self._out_of_time[world, seen.slots(cut.intersection(observations, agents))] = True
            shown = np.flatnonzero(seen.present[world] | self._out_of_time[world]).tolist()
        seen.show(world, shown, observations, infos)
        self._infos.note(world, infos)
        if not playing:
            self._infos.end(world)

    def restart(self, which: Tensor) -> None:
        if worlds := np.flatnonzero(which.cpu().numpy()).tolist():
            for world in worlds:
                self._begin(world)
            self._publish()

    def _begin(self, world: int) -> None:
        env, seen = self.envs[world], self.buffer
        self._games[world] += 1
        seed = int(np.random.default_rng([self._seed, world, int(self._games[world])]).integers(1, 2**31 - 1))
        observations, infos = checked_reset(env, seed)
        self.shown[world], self.cycles[world], self._game_seeds[world] = observations, 0, seed
        seen.show(world, seen.gather(world, env, env.agents), observations, infos)
        seen.last_choice[world] = seen.no_choice
        self._infos.begin(world)
        self._out_of_time[world] = self._unended[world] = self._took_part[world] = self._return[world] = 0

    def _publish(self) -> None:
        self.alive.copy_(torch.from_numpy(self.buffer.present | self._out_of_time))
        self.finished.copy_(torch.from_numpy(~self.buffer.present.any(1)))

    def scene(self) -> Scene:
        scene = self.buffer.scene(self.device)
        return scene._replace(present=torch.where(self.finished[:, None], self.alive, scene.present))

    def message_keys(self) -> Tensor:
        return hashed(self._tensor(self._game_seeds)) + self.cycle.to(self.device)

    @cached_property
    def _states(self) -> np.ndarray | None:
        """float32 (W, F), if `state()` works. Many environments inherit one that raises, or wrap one that has none."""
        with suppress(Exception):
            state = numbers(self.envs[int(self.finished.int().argmin())].state())
            if state.size and np.isfinite(state).all():
                return np.zeros((len(self.envs), state.size), np.float32)
        return None

    def global_state(self) -> Tensor | None:
        if (states := self._states) is None:
            return None
        for world, env in enumerate(self.envs):
            try:
                states[world] = numbers(env.state()).reshape(states.shape[1])
            except Exception as error:
                if not self.finished[world]:  # some have no state once the game is over, and then the last one stands
                    raise InputError(f"state() worked at first, but then failed with {one_line(error)}") from error
        if not np.isfinite(states).all():
            raise InputError("state() gave a number that is not finite")
        return self._tensor(states)

    def observer(self, neighbourhood: Neighbourhood | None = None, trained_in: Description | None = None) -> Observer:
        for key, value in trained_in["observation"].items() if trained_in else ():
            if key != "identities" and getattr(self.settings, key) != value:  # each observer adds its own
                raise InputError(f"this policy was trained with env.{key}={value}: to meet it, train so too")
        return self.buffer.observer(neighbourhood, self.device, trained_in)

    def by_name(self, options: Mapping[str, Any]) -> Named:
        return self

    def reset_arguments(self, world: int) -> dict[str, Any]:
        return {"env": self.envs[world]}

    def observations(self, world: int, agents: list[int]) -> dict[Any, Any]:
        return {name: self.shown[world][name] for name in (self.buffer.agents[agent] for agent in agents)}

    def stacked(self, slots: Tensor) -> Tensor:
        raise InputError("a batched player plays only battles")

    def choices(self, agents: list[int], actions: list[Any]) -> np.ndarray:
        return self.buffer.choices(agents, actions)

    def blank_actions(self) -> Tensor:
        return torch.from_numpy(np.zeros_like(self.buffer.last_choice)).to(self.device)

    def random_actions(self, random: torch.Generator) -> Tensor:
        seed = int(torch.randint(2**62, (), generator=random, device=self.device))
        return torch.from_numpy(self.buffer.random_choices(np.random.default_rng(seed))).to(self.device)

    def check(self, actions: Tensor, among: Tensor | None = None) -> None:
        if not self.buffer.layout:
            super().check(actions, among)
        elif getattr(actions, "shape", None) != (shape := self.buffer.last_choice.shape):
            raise InputError(f"actions should be a float32 tensor of shape {shape}")

    def describe(self) -> dict[str, Any]:
        reading, kinds = self.settings.reading().model_dump(), self.buffer.describe()
        own = {"own_neighbours": self.own_neighbours is not None, "masks_in_infos": self.buffer.has_masks_in_infos}
        return own | {"observation": reading, "kinds": kinds, "headcounts": self.buffer.headcounts}

    @classmethod
    def remote(cls, trained_in: Description, neighbourhood: Neighbourhood | None, **given: Any) -> RemoteEnv:
        if given["env"] is None:
            raise InputError("this policy needs the environment that it plays: call policy.reset(env=env)")
        if neighbourhood and trained_in.get("own_neighbours") and not given["neighbours"]:
            raise InputError("this policy was trained with a neighbour function: set policy.neighbours to it")
        neighbours = given["neighbours"] if trained_in.get("own_neighbours") else None
        remote = RemoteTuples if isinstance(given["env"], gymnasium.Env) else RemoteEnv
        game = remote(given["env"], parse(Reading, trained_in["observation"]), neighbours, neighbourhood, trained_in)
        game.buffer.has_masks_in_infos = trained_in["masks_in_infos"]
        return game

    def state_dict(self) -> dict[str, Tensor]:
        return {"games": self._games}

    def metrics(self) -> Metrics:
        rewards, counts = self._by_kind(self._reward).sum(0), self._by_kind(self._acted).sum(0)
        return {f"play/{name}_reward": (rewards[kind], counts[kind]) for kind, name in enumerate(self.team_names)}

    def game_metrics(self) -> GameMetrics:
        returns, counts = (self._tensor(self._by_kind(each).T) for each in (self._return, self._took_part))
        own = {f"play/{name}_return": (returns[kind], counts[kind]) for kind, name in enumerate(self.team_names)}
        figures = self._infos.figures.items()
        return own | {INFO + name: (self._tensor(total), self._tensor(count)) for name, (total, count) in figures}

    def _by_kind(self, values: np.ndarray) -> np.ndarray:
        """From (W, N) to the sums (W, kinds)."""
        return values @ np.eye(len(self.team_names))[self.buffer.kind]

    def picture(self) -> Image.Image | None:
        env = self.envs[0]
        drawn = getattr(env, "render_mode", None) == "rgb_array" and env.agents
        return Image.fromarray(np.asarray(env.render(), np.uint8)) if drawn else None


def _build(parallel_env: Callable[..., Any], options: Mapping[str, Any]) -> ParallelEnv:
    try:
        env = parallel_env(**options)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"parallel_env() failed with {one_line(error)}") from error
    if isinstance(env, gymnasium.Env):
        try:
            return TupleEnv(env)
        except InputError:
            close(env)
            raise
    if isinstance(env, AECEnv):
        close(env)
        raise InputError("parallel_env() made a turn-based (AEC) environment, but only parallel ones are supported")
    if not all(hasattr(env, name) for name in ("reset", "step")) or not callable(getattr(env, "action_space", None)):
        close(env)
        raise InputError(f"parallel_env() should make a PettingZoo ParallelEnv, not {type(env).__name__}")
    return env


def _inner(env: ParallelEnv) -> Any:
    return env.env if isinstance(env, TupleEnv) else env


def close(env: Any) -> None:
    if hasattr(env, "close"):
        env.close()


def checked_reset(env: ParallelEnv, seed: int) -> tuple[Mapping, ...]:
    result = _dicts(env.reset(seed=seed), "reset", ("observations", "infos"))
    if not env.agents:
        raise InputError("the environment has no agents after reset()")
    return result


def checked_step(env: ParallelEnv, actions: dict) -> tuple[Mapping, ...]:
    return _dicts(env.step(actions), "step", ("observations", "rewards", "terminations", "truncations", "infos"))


def _dicts(result: Any, method: str, names: tuple[str, ...]) -> tuple[Mapping, ...]:
    if not (isinstance(result, tuple) and len(result) == len(names) and all(map(is_mapping, result))):
        raise InputError(f"{method}() should return dicts by agent, as from PettingZoo 1.24 on: {', '.join(names)}")
    return result
