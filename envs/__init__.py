"""Environments: many worlds that step together as tensors, and PettingZoo views of them."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from mfrl.core.errors import InputError
from mfrl.core.machine import choose_device
from mfrl.core.settings import parse
from mfrl.envs.battle.engine import Battle
from mfrl.envs.battle.rules.rewards import Reward, ShapedReward, Step
from mfrl.envs.battle.rules.scenario import PAPER_REWARDS, Rewards, Scenario, Unit
from mfrl.envs.channel import with_channel
from mfrl.envs.observers import Neighbourhood
from mfrl.envs.scenes import Scene
from mfrl.envs.worlds import ENVIRONMENTS, Outcome, Worlds, refuse

__all__ = [
    "ENVIRONMENTS", "PAPER_REWARDS", "Battle", "InputError", "Neighbourhood", "Outcome", "Reward", "Rewards",
    "Scenario", "Scene", "ShapedReward", "Step", "Unit", "Worlds", "make",
]  # fmt: skip

PETTINGZOO_VIEWS = ("battle_v4", "battlefield_v5", "combined_arms_v6", "game_v0", "ising_v0", "squeeze_v0")


def make(
    name: str | Scenario, worlds: int = 1, device: str | torch.device = "cpu", seed: int | None = 0, **options: Any
) -> Worlds:
    """`worlds` copies of the environment `name`, or of a battle scenario of your own, ready to step."""
    if not isinstance(worlds, int) or worlds < 1:
        raise InputError(f"worlds={worlds!r}: it should be a whole number, 1 or more")
    environment, settings = resolve({"scenario" if isinstance(name, Scenario) else "name": name, **options})
    refuse(options, environment.training_keys, "it is a key of mfrl train, and no part of the rules")
    return environment(settings, worlds, choose_device(device), seed)


def resolve(env: Mapping[str, Any]) -> tuple[type[Worlds], Any]:
    """The class and the settings that the `env` section of a config stands for."""
    options = dict(env)
    name = options.pop("name", None)
    environment = Battle if "scenario" in options else ENVIRONMENTS[name]
    settings = with_channel(environment.Settings) if "message_loss" in options else environment.Settings
    return environment, parse(settings, options, "env.")


def __getattr__(name: str) -> ModuleType:
    """The PettingZoo views load on first use, since training needs none of them."""
    if name in PETTINGZOO_VIEWS:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(name)
