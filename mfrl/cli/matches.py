"""What `evaluate` and `render` share."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, model_validator

from mfrl.core.composition import Request
from mfrl.core.settings import Seed, Settings
from mfrl.envs.battle.settings import ObservationConfig
from mfrl.envs.worlds import ENVIRONMENTS
from mfrl.evaluation.arena import Arena
from mfrl.players.base import Contestant

VIEW_KEYS = (*ObservationConfig.model_fields, "minimap_mode", "extra_features")


class MatchConfig(Settings):
    players: list[str] = Field(min_length=2)
    plugins: list[str]
    seed: Seed
    device: str
    env: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _has_armies(cls, values: dict[str, Any]) -> dict[str, Any]:
        if not ENVIRONMENTS[name := values["env"]["name"]].opposed:
            opposed = [each for each in ENVIRONMENTS if ENVIRONMENTS[each].opposed]
            raise ValueError(f"env={name} has no armies: matches are in {', '.join(opposed)}")
        return values


def open_arena(request: Request, config: MatchConfig, contestants: Iterable[Contestant]) -> Arena:
    """An arena in which each of `contestants` can play, and every key that the user chose counts."""
    known = {"name", *ENVIRONMENTS[config.env["name"]].Settings.model_fields}
    env = {key: value for key, value in config.env.items() if key in known or request.chose(f"env.{key}")}
    arena = Arena(env, config.device)
    players = [arena.try_out(contestant) for contestant in contestants]
    if not any(player.reads_worlds_view for player in players):
        request.refuse({f"env.{key}": "each of these players keeps its own view" for key in VIEW_KEYS})
    if not any(player.sees_rewards for player in players):
        request.refuse(dict.fromkeys(("env.rewards", "env.reward_changes"), "none of these players sees its rewards"))
    return arena
