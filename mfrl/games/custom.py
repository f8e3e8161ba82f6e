"""A user's own game, named on the command line."""

import runpy
from importlib import import_module
from pathlib import Path

from omegaconf import MISSING

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings
from mfrl.games.continuous import ContinuousGame
from mfrl.games.finite import FiniteGame
from mfrl.games.horizon import HorizonGame
from mfrl.games.mfglib import from_mfglib, is_mfglib

Game = FiniteGame | ContinuousGame | HorizonGame


class Custom(Settings):
    source: str  # a Python file or an importable module that defines `game`

    def build(self) -> Game:
        if self.source == MISSING:
            raise InputError("game.source needs a value")
        is_file = self.source.endswith(".py")
        if is_file and not Path(self.source).is_file():
            raise InputError(f"game.source={self.source}: there is no such file")
        if not is_file and not all(part.isidentifier() for part in self.source.split(".")):
            raise InputError(f"game.source={self.source}: it should be a .py file or the name of a module")
        try:
            names = runpy.run_path(self.source) if is_file else vars(import_module(self.source))
        except ModuleNotFoundError as error:
            raise InputError(f"game.source={self.source}: {error}") from None
        game = names.get("game")
        if is_mfglib(game):
            return from_mfglib(game)
        if not isinstance(game, Game):
            kinds = "a FiniteGame, a ContinuousGame, a HorizonGame or an MFGLib Environment"
            raise InputError(f"game.source={self.source}: it should set `game` to {kinds}")
        return game
