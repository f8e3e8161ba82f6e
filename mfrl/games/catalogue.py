"""The games by name, with their defaults from conf/game/."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import yaml

from mfrl.core.errors import InputError
from mfrl.core.settings import parse
from mfrl.games.beach_bar import BeachBar
from mfrl.games.continuous import ContinuousGame
from mfrl.games.crowd import Crowd
from mfrl.games.custom import Custom
from mfrl.games.finite import FiniteGame
from mfrl.games.sis import Sis

Game = FiniteGame | ContinuousGame
RULES: dict[str, type[BeachBar | Sis | Crowd | Custom]] = {
    "beach_bar": BeachBar,
    "sis": Sis,
    "crowd": Crowd,
    "custom": Custom,
}


def make(name: str, **parameters: Any) -> Game:
    """Build `beach_bar`, `sis`, `crowd` or `crowd_2d`, with `parameters` in place of its defaults."""
    return build(read_option("game", name) | parameters)


def build(values: Mapping[str, Any]) -> Game:
    """Build a game from the whole `game` group of a config."""
    parameters = dict(values)
    name = parameters.pop("name", None)
    if name not in RULES:
        raise InputError(f"game.name={name}: it should be one of {', '.join(RULES)}")
    return parse(RULES[name], parameters, "game.").build()


def read_option(group: str, option: str) -> dict[str, Any]:
    """Read conf/GROUP/OPTION.yaml. Hydra's own reader is global state, which the calling program may be using."""
    paths = {path.name.removesuffix(".yaml"): path for path in (files("mfrl.conf") / group).iterdir()}
    if option not in paths:
        raise InputError(f"{group}={option}: it should be one of {', '.join(sorted(paths))}")
    return yaml.safe_load(paths[option].read_text())
