"""The types and ranges of the solver's settings. Their values are in conf/."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import torch
from pydantic import Field, model_validator

from mfrl.core.errors import InputError
from mfrl.core.machine import require_memory
from mfrl.core.settings import Settings, parse
from mfrl.games import FiniteGame, Game
from mfrl.games.catalogue import read_option


class ExactSettings(Settings):
    name: Literal["exact"]


class SampledSettings(Settings):
    name: Literal["sampled"]
    method: Literal["td", "lstd"]
    agents: int = Field(ge=1)
    learning_rate: float = Field(gt=0, le=1)


class NeuralSettings(Settings):
    name: Literal["neural"]
    agents: int = Field(ge=1)
    hidden: int = Field(ge=1, le=4096)
    learning_rate: float = Field(gt=0)
    ridge: float = Field(gt=0)


class IdentitySettings(Settings):
    name: Literal["identity"]


class MomentSettings(Settings):
    name: Literal["moments", "circular"]
    size: int = Field(ge=1, le=4096)


class RandomFeatureSettings(Settings):
    name: Literal["random"]
    size: int = Field(ge=1, le=4096)
    bandwidth: float = Field(gt=0)


class LearnedSettings(Settings):
    name: Literal["neural"]
    size: int = Field(ge=2, le=4096)  # one feature of unit norm has no gradient
    hidden: int = Field(ge=1, le=4096)
    layers: int = Field(ge=1, le=16)


class RewardModelSettings(Settings):
    populations: int = Field(ge=1)
    steps: int = Field(ge=1)
    learning_rate: float = Field(gt=0)
    hidden: int = Field(ge=1, le=4096)
    penalty: float = Field(ge=0)


class TheoremConstants(Settings):
    c_alpha: float = Field(gt=0)
    c_beta: float = Field(gt=0)
    c_eta: float = Field(ge=0)


class StepSizes(NamedTuple):
    alpha: float
    beta: float
    eta: float


FeatureSettings = MomentSettings | RandomFeatureSettings | LearnedSettings
GROUPS: dict[str, dict[str, type[Settings]]] = {
    "evaluation": {"exact": ExactSettings, "sampled": SampledSettings, "neural": NeuralSettings},
    "embedding": {
        "identity": IdentitySettings,
        "moments": MomentSettings,
        "circular": MomentSettings,
        "random": RandomFeatureSettings,
        "neural": LearnedSettings,
    },
}


class SolveSettings(Settings):
    solver: Literal["single_loop", "fixed_point", "damped_fixed_point", "fictitious_play"]
    evaluation: ExactSettings | SampledSettings | NeuralSettings
    embedding: IdentitySettings | FeatureSettings
    reward_model: RewardModelSettings
    iterations: int = Field(ge=1)
    check_every: int = Field(ge=1)
    schedule: Literal["constant", "theorem"]
    alpha_lam: float = Field(gt=0, le=1)
    beta: float = Field(gt=0, le=1)
    eta: float = Field(ge=0, lt=1)
    theorem: TheoremConstants
    damping: float = Field(gt=0, le=1)
    average: float = Field(ge=0, le=1)
    tolerance: float = Field(ge=0)
    seed: int = Field(ge=0, lt=2**63)
    threads: int = Field(ge=1, le=1024)

    @model_validator(mode="after")
    def _baselines_need_a_model(self) -> Self:
        if self.solver != "single_loop" and self.evaluation.name != "exact":
            raise ValueError(f"solver={self.solver} solves a model in its inner loop, so it needs evaluation=exact")
        return self

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Parse each group by its name first, so that an error names the key as the user typed it."""
        groups = {}
        for group, models in GROUPS.items():
            name = values[group].get("name")
            if name not in models:
                raise InputError(f"{group}.name={name}: it should be one of {', '.join(models)}")
            groups[group] = parse(models[name], values[group], f"{group}.")
        return parse(cls, {**values, **groups})

    @classmethod
    def from_overrides(cls, overrides: Mapping[str, Any]) -> Self:
        """Lay `overrides` over conf/. A group is given as its option's name, or as a dict that may hold `name`."""
        chosen = {key: {"name": value} if key in GROUPS and isinstance(value, str) else value
                  for key, value in overrides.items()}  # fmt: skip
        values: dict[str, Any] = {}
        _merge(values, read_option("", "solve"))
        for group in GROUPS:
            # The last entry of a Hydra defaults list wins; an evaluation may override the embedding.
            named = [entry for entry in values["defaults"] if isinstance(entry, dict)]
            default = [option for entry in named for key, option in entry.items() if key.endswith(group)][-1]
            given = chosen.get(group)
            option = read_option(group, given.get("name", default) if isinstance(given, dict) else default)
            values["defaults"] += option.pop("defaults", [])
            _merge(values, option if group in option else {group: option})
        del values["defaults"], values["run_dir"]
        _merge(values, chosen)
        return cls.from_values(values)

    def step_sizes(self, lam: float) -> StepSizes:
        if self.schedule == "constant":
            return StepSizes(self.alpha_lam / lam, self.beta, self.eta)
        scale, horizon = self.theorem, self.iterations
        steps = StepSizes(scale.c_alpha * horizon**-0.4, scale.c_beta * horizon**-0.8, scale.c_eta / horizon)
        if steps.alpha * lam > 1 or steps.beta > 1 or steps.eta >= 1:
            raise InputError(
                f"schedule=theorem gives alpha * lam = {steps.alpha * lam:.3g}, beta = {steps.beta:.3g} and "
                f"eta = {steps.eta:.3g}, which should be under 1: raise iterations or lower the theorem's constants"
            )
        return steps

    def check_against(self, game: Game) -> None:
        self.step_sizes(game.lam)
        if isinstance(game, FiniteGame) and self.evaluation.name == "neural":
            raise InputError("evaluation=neural needs continuous states, as in game=crowd; use exact or sampled here")
        if isinstance(game, FiniteGame) and self.embedding.name != "identity":
            raise InputError(f"embedding={self.embedding.name} needs continuous states, as in game=crowd")
        # A generous count of the bytes that an agent's state, features and activations take.
        per_agent = 64 * getattr(self.evaluation, "hidden", 4) + 8 * getattr(self.embedding, "size", 0)
        agents = getattr(self.evaluation, "agents", 0)
        require_memory(agents * per_agent, torch.device("cpu"), f"evaluation.agents={agents}")


def _merge(values: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, change in changes.items():
        if isinstance(values.get(key), dict):
            if not isinstance(change, Mapping):
                raise InputError(f"{key}={change!r}: it should be a dict of settings")
            values[key] |= change
        else:
            values[key] = change
