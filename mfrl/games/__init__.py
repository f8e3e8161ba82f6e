"""Stationary mean-field games: the built-in ones, and the two classes that define your own."""

from mfrl.games.catalogue import Game, make
from mfrl.games.continuous import ContinuousGame, Population
from mfrl.games.finite import FiniteGame

__all__ = ["ContinuousGame", "FiniteGame", "Game", "Population", "make"]
