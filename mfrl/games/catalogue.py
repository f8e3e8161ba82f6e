"""The games by name, with their defaults from conf/game/, and a user's own."""

import sys
from collections.abc import Mapping
from typing import Any

from omegaconf import MISSING

from mfrl.core.composition import compose
from mfrl.core.errors import InputError
from mfrl.core.overrides import quoted
from mfrl.core.parts import import_users_module
from mfrl.core.settings import Settings, parse
from mfrl.games.beach_bar import BeachBar
from mfrl.games.closing_bar import ClosingBar
from mfrl.games.continuous import ContinuousGame
from mfrl.games.crowd import Crowd
from mfrl.games.finite import FiniteGame
from mfrl.games.horizon import HorizonGame
from mfrl.games.linear_quadratic import LinearQuadratic
from mfrl.games.mfglib import INSTALL_MFGLIB, from_mfglib, is_mfglib
from mfrl.games.predator_prey import PredatorPrey
from mfrl.games.ring import Ring
from mfrl.games.room import Room
from mfrl.games.sis import Sis

Game = FiniteGame | ContinuousGame | HorizonGame
"""Any game that `mfrl.solvers.solve` takes."""


class Custom(Settings):
    source: str  # a Python file or an importable module that defines `game`

    def build(self) -> Game:
        if self.source == MISSING:
            raise InputError("game.source needs a value")
        return users_game(self.source, "game.source")


def users_game(source: str, key: str) -> Game:
    """`source` is the value of `key`: a Python file or an importable module that defines `game`."""
    try:
        game = getattr(import_users_module(source, key), "game", None)
    except InputError as error:
        missing = error.__context__.name if isinstance(error.__context__, ModuleNotFoundError) else None
        if missing == "mfglib" or (missing in ("optuna", "osqp") and "mfglib" in sys.modules):
            raise InputError(f"{error}. {INSTALL_MFGLIB}") from error
        raise
    return as_game(game, f"{key}={source}: it should set `game` to")


def as_game(game: object, demand: str) -> Game:
    if is_mfglib(game):
        return from_mfglib(game)
    if not isinstance(game, Game):
        raise InputError(f"{demand} a FiniteGame, a ContinuousGame, a HorizonGame or an MFGLib Environment")
    return game


RULES: dict[str, Any] = {
    "beach_bar": BeachBar,
    "sis": Sis,
    "crowd": Crowd,
    "ring": Ring,
    "room": Room,
    "linear_quadratic": LinearQuadratic,
    "predator_prey": PredatorPrey,
    "closing_bar": ClosingBar,
    "custom": Custom,
}
WITH_A_HORIZON = ("ring", "torus", "room", "linear_quadratic", "predator_prey", "closing_bar")


def make(name: str, **parameters: Any) -> Game:
    """Build the game that `mfrl solve game=NAME` solves, with `parameters` in place of its defaults.

    The names are ring, torus, room, linear_quadratic, predator_prey, closing_bar, beach_bar, sis, crowd and crowd_2d:
    `make("sis", recovery=0.25)`.
    """
    return build(defaults(name) | parameters)


def defaults(name: str) -> dict[str, Any]:
    return compose("solve", [f"game={quoted(str(name))}"])["game"]


def build(values: Mapping[str, Any], section: str = "game.") -> Game:
    """Build a game from the whole `game` group of a config."""
    parameters = dict(values)
    name = parameters.pop("name", None)
    if name not in RULES:
        raise InputError(f"game.name={name}: it should be one of {', '.join(RULES)}")
    return parse(RULES[name], parameters, section).build()
