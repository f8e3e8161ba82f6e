"""Batched worlds, and PettingZoo views of them. Nothing here knows of learning, Hydra or TensorBoard."""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from mfrl.core.errors import InputError
from mfrl.core.machine import choose_device
from mfrl.core.settings import parse
from mfrl.envs.battle.engine import Battle
from mfrl.envs.battle.scenario import PAPER_REWARDS, Rewards, Scenario, Unit
from mfrl.envs.battle.scenarios import SCENARIOS
from mfrl.envs.battle.settings import BattleSettings
from mfrl.envs.worlds import Worlds

__all__ = ["PAPER_REWARDS", "InputError", "Rewards", "Scenario", "Unit", "Worlds", "make"]

PETTINGZOO_VIEWS = ("battle_v4", "battlefield_v5", "combined_arms_v6", "ising_v0", "squeeze_v0")
# By name: the module, which loads on first use, and its classes for the worlds and for their settings.
OTHER_WORLDS = {
    "ising": ("repeated.ising", "Ising", "IsingSettings"),
    "squeeze": ("repeated.squeeze", "Squeeze", "SqueezeSettings"),
    "pettingzoo": ("pettingzoo.adapter", "Adapter", "AdapterSettings"),
}


def make(
    name: str | Scenario, worlds: int = 1, device: str | torch.device = "cpu", seed: int | None = 0, **options: Any
) -> Worlds:
    """`worlds` copies of the environment `name`, or of a battle scenario of your own, ready to step."""
    if not isinstance(worlds, int) or worlds < 1:
        raise InputError(f"worlds={worlds!r}: it should be a whole number, 1 or more")
    device = choose_device(device)
    scenario = name if isinstance(name, Scenario) else SCENARIOS.get(name)
    if scenario:
        return Battle(scenario, parse(BattleSettings, options, "env."), worlds, device, seed)
    if name not in OTHER_WORLDS:
        raise InputError(f"env={name}: it should be one of {', '.join([*SCENARIOS, *OTHER_WORLDS])}")
    module, *classes = OTHER_WORLDS[str(name)]
    build, settings = (getattr(import_module(f"{__name__}.{module}"), each) for each in classes)
    return build(parse(settings, options, "env."), worlds, device, seed)


def __getattr__(name: str) -> ModuleType:
    """The PettingZoo views load on first use, since training needs none of them."""
    if name in PETTINGZOO_VIEWS:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(name)
