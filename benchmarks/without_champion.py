"""A plugin that leaves the champion out of a run's reports, so that its final games are those of version 0.1."""

from mfrl.envs import Battle

Battle.has_champion = property(lambda battle: False, lambda battle, value: None)
