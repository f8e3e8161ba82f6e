"""`env=game`: each agent is paid and moved by the game's rules, among the shares that the agents make up."""

from collections.abc import Mapping
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.machine import require_memory
from mfrl.core.parts import import_users_module, register
from mfrl.core.settings import Settings, parse
from mfrl.envs.game.observer import GameObserver, Outline, RemotePopulation, Situation, shares_of
from mfrl.envs.observers import Neighbourhood
from mfrl.envs.worlds import Description, Outcome, Worlds
from mfrl.games import HorizonGame, catalogue
from mfrl.games.sampling import Mover

BYTES_PER_AGENT, BYTES_PER_PAIR = 100, 40
MOST_STATES = 4096  # of all the populations. Judging a policy takes time in their square
PICTURE_PIXELS, BAR_ROWS = 400, 100


class GameSettings(Settings):
    game: Any = "ring"  # a built-in game's name or, from Python, a game
    options: dict[str, Any] | None = None  # a built-in game's parameters
    id: str | None = None  # a user's file or module that defines `game`
    agents: int = Field(256, ge=1, le=100_000_000)  # of all the populations together

    @cached_property
    def rules(self) -> HorizonGame:
        if "name" in (self.options or {}):  # or a saved run could have a module imported
            raise InputError("env.options.name is no parameter: choose the game with env.game or env.id")
        if self.id:
            game = catalogue.users_game(self.id, "env.id")
        elif not isinstance(self.game, str):
            game = catalogue.as_game(self.game, "env.game should be")
        elif self.game in catalogue.WITH_A_HORIZON:
            game = catalogue.build(catalogue.defaults(self.game) | (self.options or {}), "env.options.")
        else:
            names = ", ".join(catalogue.WITH_A_HORIZON)
            raise InputError(f"env.game={self.game}: it should be one of {names}. For your own game, set env.id=FILE")
        if not isinstance(game, HorizonGame):
            raise InputError("env=game needs a game with a horizon. For a stationary one, use mfrl solve")
        if (states := game.initial.numel()) > MOST_STATES:
            raise InputError(f"env=game takes {MOST_STATES:,} states at most, not {states:,}: use mfrl solve")
        if self.agents < game.populations:
            raise InputError(f"env.agents={self.agents}: the game has {game.populations} populations to fill")
        return game

    def source(self) -> tuple[ModuleType, Any]:
        """The module that `id` names, and its game, for a run to record."""
        return import_users_module(str(self.id), "env.id"), self.rules.definition()


@register("game")
class GameWorlds(Worlds):
    """Each game begins from a fresh draw of the game's `starts`. Agents are dealt to the populations in turn."""

    Settings = GameSettings
    family = "game"

    def __init__(self, settings: GameSettings, worlds: int, device: torch.device, seed: int | None) -> None:
        super().__init__(settings, worlds, device, seed)
        rules, agents = settings.rules, settings.agents
        needed = worlds * (BYTES_PER_AGENT * agents + BYTES_PER_PAIR * int(np.prod(rules.shape)))
        require_memory(needed, device, f"{worlds:,} worlds of {agents:,} agents in {rules.states:,} states")
        self.game = self.limit_game = rules.to(device)
        self.outline = Outline.of(rules)
        self.team = torch.arange(agents, device=device) % rules.populations
        if rules.populations > 1:
            self.team_names = [f"population{index}" for index in range(rules.populations)]
        self.action_counts = torch.full_like(self.team, rules.actions)
        self.alive = torch.ones(worlds, agents, dtype=torch.bool, device=device)
        self.finished = torch.zeros(worlds, dtype=torch.bool, device=device)
        self.state = torch.zeros_like(self.alive, dtype=torch.int64)
        self.cycle, self.shock = torch.zeros(2, worlds, dtype=torch.int64, device=device)
        self._allowed = self.outline.allowed().to(device)
        self._key = torch.zeros((), dtype=torch.int64, device="cpu")  # each use of the generator begins from it
        self._mover = Mover(torch.Generator(device))
        self.seed(seed)
        self.reset()

    def seed(self, seed: int | None) -> None:
        self._key.fill_(int(np.random.default_rng(seed).integers(2**62)))

    def _next_key(self) -> int:
        self._key += 1
        self._mover.generator.manual_seed(int(self._key))
        return int(self._key)

    @property
    def place(self) -> Tensor:
        return self.state + self.team * self.game.states

    def shares(self) -> Tensor:
        """float64 (W, P, S)."""
        return shares_of(self.place, self.game.populations, self.game.states)

    def situation(self) -> Situation:
        return Situation(self.place, self.cycle.clamp(max=self.game.horizon), self.shock, self.shares().flatten(1))

    def play(self, actions: Tensor, order: Tensor | None = None) -> Outcome:
        acting, reward = self.acting, torch.zeros_like(self.alive, dtype=torch.float32)
        self._next_key()
        for t in set(self.cycle.tolist()) - {self.game.horizon + 1}:  # the game's functions take one time
            worlds = (self.cycle == t).nonzero()[:, 0]
            reward[worlds] = self._play_at(t, worlds, actions[worlds])
        self.cycle += ~self.finished
        torch.gt(self.cycle, self.game.horizon, out=self.finished)
        self.alive.logical_and_(~self.finished[:, None])
        return Outcome(reward, acting & ~self.alive)

    def _play_at(self, t: int, worlds: Tensor, actions: Tensor) -> Tensor:
        game, size = self.game, self.game.states * self.game.actions
        pairs = self.state[worlds] * game.actions + actions
        own_pairs, shocks = pairs + self.team * size, self.shock[worlds] if game.noise else None
        occupancy = shares_of(own_pairs, game.populations, size).view(-1, *game.shape)
        reward = game.rewards([occupancy], [shocks], t)[0].flatten(1).gather(1, own_pairs)
        if t < game.horizon:
            moved = self._mover.move(game.moves(t, occupancy, shocks), self._by_population(pairs))
            self.state[worlds] = self._by_agent(moved)
            if game.noise:
                self.shock[worlds] = self._mover.draw(game.noise.transitions.to(self.device)[shocks], 1)[:, 0]
        return reward.float()

    def _by_population(self, values: Tensor) -> Tensor:
        """From (W, N) to (W, P, the size of the largest)."""
        padded = torch.nn.functional.pad(values, (0, -len(self.team) % self.game.populations))
        return padded.unflatten(1, (-1, self.game.populations)).mT

    def _by_agent(self, values: Tensor) -> Tensor:
        return values.mT.flatten(1)[:, : len(self.team)]

    def restart(self, which: Tensor) -> None:
        if count := int(which.sum()):
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(~self._next_key())
                starts = self.game.draw_starts(count)
            self.begin(which, starts)

    def begin(self, which: Tensor, starts: Tensor) -> None:
        """New games in the worlds marked in `which`, whose agents are drawn from `starts`, one for each."""
        game, draw = self.game, self._mover.draw
        starts = starts.view(-1, game.populations, game.states)
        self.state[which] = self._by_agent(draw(starts, -(-len(self.team) // game.populations)))
        if game.noise:
            self.shock[which] = draw(game.noise.initial.to(self.device)[None], len(starts))[0]
        self.cycle.masked_fill_(which, 0)
        self.finished.logical_and_(~which)
        self.alive.logical_or_(which[:, None])

    def state_dict(self) -> dict[str, Tensor]:
        names = "state", "cycle", "shock", "alive", "finished"
        return {name: getattr(self, name) for name in names} | {"key": self._key}

    def action_mask(self) -> Tensor:
        """bool (W, N, A)."""
        return self._allowed[self.place]

    def random_actions(self, random: torch.Generator) -> Tensor:
        mask = self.action_mask()
        return (torch.rand(mask.shape, generator=random, device=self.device) + mask).argmax(2)

    def check(self, actions: Tensor, among: Tensor | None = None) -> None:
        super().check(actions, among)
        among = self.acting if among is None else among
        for world, agent in (among & ~self._allowed[self.place, actions * among]).nonzero()[:1].tolist():
            action, state = int(actions[world, agent]), int(self.state[world, agent])
            raise InputError(f"action {action} of agent {agent} in world {world}: the game bars it in state {state}")

    def observer(
        self, neighbourhood: Neighbourhood | None = None, trained_in: Description | None = None
    ) -> GameObserver:
        outline = parse(Outline, trained_in) if trained_in else self.outline
        for name in ("grid", "periodic", "populations", "actions", "horizon", "shocks"):
            if (own := getattr(outline, name)) != (games := getattr(self.outline, name)):
                raise InputError(f"this policy is for a game with {name} = {own}; this game has {games}")
        return GameObserver(self.outline.model_copy(update={"lam": outline.lam}), neighbourhood, self.device)

    def describe(self) -> dict[str, Any]:
        return self.outline.model_dump()

    @classmethod
    def remote(cls, trained_in: Description, neighbourhood: Neighbourhood | None, **given: Any) -> RemotePopulation:
        return RemotePopulation(parse(Outline, trained_in), neighbourhood)

    @classmethod
    def algo_defaults(cls, settings: GameSettings) -> Mapping[str, Any]:
        """All worlds keep the same time, so only a whole game is a fair sample. It has a step to restart."""
        return {"discount": settings.rules.gamma, "rollout": settings.rules.horizon + 2}

    @classmethod
    def miniature(cls, settings: GameSettings, device: torch.device) -> tuple["GameWorlds", int]:
        return cls(settings.model_copy(update={"agents": settings.rules.populations}), 1, device, 0), settings.agents

    def unused_keys(self) -> dict[str, str]:
        unused = {"algo.discount": "the game's gamma is the discount"}
        if self.settings.id or not isinstance(self.settings.game, str):
            unused["env.options"] = "they are the parameters of a built-in game"
        return unused | ({"env.game": "env.id names the game"} if self.settings.id else {})

    def picture(self) -> Image.Image:
        """A panel for each population: bars along a line of states, or else a map that darkens with the share."""
        shares = self.shares()[0].cpu().view(self.game.populations, -1, self.game.grid.shape[-1])
        ink = shares / shares.max()
        if ink.shape[1] == 1:
            ink = (ink > torch.linspace(1, 0, BAR_ROWS)[:, None]).double()
        picture = Image.fromarray((255 * (1 - torch.hstack([*ink]))).byte().numpy())
        return picture.resize((PICTURE_PIXELS * len(ink), PICTURE_PIXELS), Image.Resampling.NEAREST).convert("RGB")
