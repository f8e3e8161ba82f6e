"""Battles between players: bots, and trained policies."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import torch
from PIL.Image import Image
from torch import Tensor

import mfrl.envs
from mfrl.core.errors import InputError
from mfrl.envs.battle.bots import STYLES, Bot
from mfrl.envs.battle.drawing import Painter
from mfrl.envs.battle.engine import Battle
from mfrl.players.policy import Player, Policy, load_policy

Contestant = Policy | str  # a policy, or a bot's style
SLOTS_AT_ONCE = {"cpu": 2**13, "cuda": 2**19}


def load_contestant(name: str) -> Contestant:
    if name in STYLES:
        return name
    if name != "champion" and not Path(name).expanduser().exists():
        raise InputError(f"unknown player {name!r}: it should be a run directory, {', '.join(STYLES)} or champion")
    return load_policy(name)


class Arena:
    """Makes the worlds that contestants meet in. `env` is a scenario's `name`, and its options."""

    def __init__(self, env: dict[str, Any], device: str | torch.device = "cpu") -> None:
        self.options, self.device = dict(env), device
        self.name = self.options.pop("name")
        self.example = self._battle(1, 0)

    def _battle(self, worlds: int, seed: int) -> Battle:
        return cast(Battle, mfrl.envs.make(self.name, worlds, self.device, seed, **self.options))

    def check(self, contestant: Contestant) -> None:
        _player(contestant, self.example, 0)

    def match(self, first: Contestant, second: Contestant, games: int, seed: int = 0) -> Tensor:
        """The survivors of each game, (games, 2), `first`'s before `second`'s. `first` is red in every other game."""
        at_once = max(SLOTS_AT_ONCE[self.example.device.type] // len(self.example.group), 1)
        battle = self._battle(min(games, at_once), seed)
        worlds = len(battle.finished)
        # World w plays games w, w + worlds, ..., so that short games are not favoured.
        game = torch.arange(worlds, device=battle.device)
        step = _stepper(battle, first, second, seed)
        survivors = torch.zeros(games, 2, dtype=torch.int64, device=battle.device)
        while (game < games).any():
            step(game % 2)
            ended = battle.finished & (game < games)
            if ended.any():
                survivors[game[ended]] = battle.survivors()[ended]
                game += worlds * ended
                battle.restart(ended & (game < games))
                battle.alive[game >= games] = False  # so that nobody there is looked at
        survivors[1::2] = survivors[1::2].flip(1)
        return survivors.cpu()

    def film(
        self, red: Contestant, blue: Contestant, names: tuple[str, str], pixels: int, seed: int = 0, every: int = 1
    ) -> Iterator[Image]:
        battle = self._battle(1, seed)
        step, painter = _stepper(battle, red, blue, seed), Painter(battle, names, pixels)
        yield painter.frame()
        while not battle.finished:
            step(torch.zeros_like(battle.state.cycle))
            if battle.finished or battle.state.cycle % every == 0:
                yield painter.frame()


def _player(contestant: Contestant, battle: Battle, seed: int) -> Player:
    return Bot(contestant, battle, seed) if isinstance(contestant, str) else contestant.player(battle, seed)


def _stepper(battle: Battle, first: Contestant, second: Contestant, seed: int) -> Callable[[Tensor], None]:
    one, other = _player(first, battle, 2 * seed), _player(second, battle, 2 * seed + 1)

    def step(firsts_army: Tensor) -> None:
        firsts, acting = battle.team == firsts_army[:, None], battle.acting
        battle.play(torch.where(firsts, one(acting & firsts), other(acting & ~firsts)))

    return step
