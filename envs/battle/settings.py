"""A battle's options, with their defaults and limits."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from mfrl.core.settings import Settings, parse
from mfrl.envs.battle.scenario import PAPER_REWARDS, SHAPED_REWARDS, VIEW_RADIUS, Rewards, Scenario

LARGEST_MAP = 10_000  # eight million agents
TeamSize = Annotated[int, Field(ge=1, le=4_000_000)]


class Senses(Settings):
    """What a learner is shown. A policy keeps these with its weights."""

    view: Literal["compact", "magent2"] = "compact"
    detail: float = Field(default=3.2, ge=1, le=VIEW_RADIUS)  # the compact view pools the cells beyond this radius
    mask_attacks: bool = True  # forbid attacks on cells with no enemy, which are never better than staying
    landmarks: bool | None = None  # sense position, and keep one frame. None: if the map has walls inside


class BattleSettings(Senses):
    map_size: int | None = Field(default=None, le=LARGEST_MAP)  # None: the scenario's
    max_cycles: PositiveInt = 1000
    team_sizes: tuple[TeamSize, TeamSize] | None = None
    rules: Literal["fair", "magent2"] = "fair"
    rewards: Literal["scenario", "paper", "shaped"] = "scenario"
    reward_changes: dict[str, Any] | None = None  # fields of `Rewards`
    minimap_mode: bool = False
    extra_features: bool = False
    jitter: int = Field(default=0, ge=0, le=LARGEST_MAP)  # how far each army's start may shift
    scatter: float = Field(default=0, ge=0, le=1)  # the share of games with armies of any strength, anywhere
    kernels: Literal["auto", "tensor"] = "auto"  # auto: Numba on the CPU, tensor operations elsewhere

    def reward_terms(self, scenario: Scenario) -> Rewards:
        preset = {"scenario": scenario.rewards, "paper": PAPER_REWARDS, "shaped": SHAPED_REWARDS}[self.rewards]
        return parse(Rewards, preset.model_dump() | (self.reward_changes or {}), "reward_changes.")

    def senses(self, scenario: Scenario) -> Senses:
        landmarks = scenario.walls is not None if self.landmarks is None else self.landmarks
        return Senses.model_validate(self.model_dump(include=set(Senses.model_fields)) | {"landmarks": landmarks})
