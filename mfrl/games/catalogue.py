"""The games by name, with their defaults from conf/game/."""

from collections.abc import Mapping
from typing import Any

from mfrl.core.composition import compose
from mfrl.core.errors import InputError
from mfrl.core.overrides import quoted
from mfrl.core.settings import parse
from mfrl.games.beach_bar import BeachBar
from mfrl.games.crowd import Crowd
from mfrl.games.custom import Custom, Game
from mfrl.games.linear_quadratic import LinearQuadratic
from mfrl.games.ring import Ring
from mfrl.games.room import Room
from mfrl.games.sis import Sis

RULES: dict[str, type[BeachBar | Sis | Crowd | Ring | Room | LinearQuadratic | Custom]] = {
    "beach_bar": BeachBar,
    "sis": Sis,
    "crowd": Crowd,
    "ring": Ring,
    "room": Room,
    "linear_quadratic": LinearQuadratic,
    "custom": Custom,
}


def make(name: str, **parameters: Any) -> Game:
    """Build the game that `mfrl solve game=NAME` solves, with `parameters` in place of its defaults."""
    return build(defaults(name) | parameters)


def defaults(name: str) -> dict[str, Any]:
    return compose("solve", [f"game={quoted(str(name))}"])["game"]


def build(values: Mapping[str, Any]) -> Game:
    """Build a game from the whole `game` group of a config."""
    parameters = dict(values)
    name = parameters.pop("name", None)
    if name not in RULES:
        raise InputError(f"game.name={name}: it should be one of {', '.join(RULES)}")
    return parse(RULES[name], parameters, "game.").build()
