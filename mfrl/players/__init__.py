"""Whoever plays an army: saved policies, bots, and users' own."""

from mfrl.players.base import Player
from mfrl.players.policy import Policy, load_policy

__all__ = ["Player", "Policy", "load_policy"]
