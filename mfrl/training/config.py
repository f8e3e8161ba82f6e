"""The types and limits of the keys for training and matches. Their values and meanings are in conf/."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, PrivateAttr, model_validator

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings
from mfrl.envs.battle.scenarios import SCENARIOS
from mfrl.envs.worlds import Neighbourhood

Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
PYTHON_OBJECT = "<given to mfrl.train>"  # in `env`, stands for what a file cannot hold
Widths = list[Annotated[int, Field(ge=1, le=16384)]]


class Schedule(Settings):
    start: NonNegativeFloat
    end: NonNegativeFloat
    until: float = Field(default=1, gt=0, le=1)  # the share of the budget at which `end` is reached

    def linear(self, progress: float) -> float:
        return self.start + (self.end - self.start) * min(progress / self.until, 1)


class Cooling(Settings):
    start: PositiveFloat
    end: PositiveFloat
    until: float = Field(default=1, gt=0, le=1)  # the share of the budget at which `end` is reached

    def geometric(self, progress: float) -> float:
        return self.start * (self.end / self.start) ** min(progress / self.until, 1)


class MeanFieldConfig(Settings):
    kind: Literal["none", "action", "learned"]
    over: Literal["neighbours", "army"]
    radius: float = Field(ge=1, le=6)
    iterations: int = Field(ge=1, le=100)
    size: int = Field(ge=2, le=1024)
    rank_penalty: NonNegativeFloat

    @model_validator(mode="after")
    def _learned_is_local(self) -> Self:
        if self.kind == "learned" and self.over == "army":
            raise ValueError("algo.mean_field.over=army: a learned embedding takes offsets, so it needs neighbours")
        return self

    @property
    def neighbourhood(self) -> Neighbourhood | None:
        if self.kind == "none":
            return None
        return Neighbourhood(over=self.over, radius=self.radius, detailed=self.kind == "learned")


class LearnerConfig(Settings):
    name: str
    discount: float = Field(ge=0, le=1)
    learning_rate: Schedule
    max_grad_norm: PositiveFloat
    reuse: float = Field(gt=0, le=100)
    rollout: PositiveInt
    mean_field: MeanFieldConfig


class QConfig(LearnerConfig):
    learner: Literal["q"]
    replay: int = Field(ge=2)
    temperature: Cooling
    target_rate: float = Field(gt=0, le=1)


class MirrorConfig(Settings):
    alpha: PositiveFloat
    eta: float = Field(ge=0, lt=1)


class ActorCriticConfig(LearnerConfig):
    learner: Literal["actor_critic"]
    field_in_actor: bool
    gae_lambda: Share
    critic_weight: PositiveFloat
    entropy: Schedule
    clip: PositiveFloat
    mirror: MirrorConfig | None

    @model_validator(mode="after")
    def _mirror_step_contracts(self) -> Self:
        if self.mirror and self.mirror.alpha * max(self.entropy.start, self.entropy.end) > 1:
            raise ValueError("algo.mirror.alpha times algo.entropy should be 1 or less")
        return self


class NetworkConfig(Settings):
    hidden: Widths
    critic_hidden: Widths
    convolutions: list[tuple[PositiveInt, PositiveInt, PositiveInt]] | Literal["auto"]
    image_hidden: Widths
    feature_hidden: Widths
    field_hidden: Widths


class SelfPlayConfig(Settings):
    shared: bool
    past_share: Share
    pool: int = Field(ge=1, le=10_000)
    renewal: Share
    rivals: list[str]
    seats: int = Field(ge=1, le=64)


class Budget(Settings):
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    games: PositiveInt | None = None
    cycles: PositiveInt | None = None

    def spent(self, steps: float, seconds: float, games: float, cycles: float) -> float:
        """The share that is used up."""
        used = ((steps, self.steps), (seconds / 60, self.minutes), (games, self.games), (cycles, self.cycles))
        return min(max((amount / limit for amount, limit in used if limit), default=1), 1)


class Sizes(Settings):
    agents: PositiveInt
    batch_size: PositiveInt
    memory_mb: PositiveFloat


class TrainConfig(Budget):
    seed: Seed
    run_dir: str
    init_from: str | None
    default_budget: Budget
    device: str
    workers: Annotated[int, Field(ge=1, le=256)] | None
    threads: Annotated[int, Field(ge=1, le=256)] | None
    worlds: PositiveInt | None
    batch_size: Annotated[int, Field(ge=2, le=2**22)] | None
    memory_mb: PositiveFloat | None
    precision: Literal["float32", "bfloat16"] | None
    compile: bool | None
    sizes: dict[Literal["cpu", "cuda"], Sizes]
    network: NetworkConfig
    self_play: SelfPlayConfig
    checkpoint_seconds: NonNegativeFloat
    report_seconds: NonNegativeFloat
    final_cycles: PositiveInt = 300  # as in runs saved without it
    algo: QConfig | ActorCriticConfig = Field(discriminator="learner")
    env: dict[str, Any]  # `name`, and options that the environment checks itself
    _objects: dict[str, Any] = PrivateAttr({})

    def holding(self, objects: dict[str, Any]) -> Self:
        """A copy that holds the Python objects among `env`'s options."""
        copy = self.model_copy()
        copy._objects = objects
        return copy

    def env_with_objects(self) -> dict[str, Any]:
        for key in self.env.keys() - self._objects.keys():
            if self.env[key] == PYTHON_OBJECT:
                raise InputError(f"this run's {key} came from Python: give it again, in mfrl.train(..., resume=DIR)")
        return self.env | self._objects

    @property
    def budget(self) -> Budget:
        given = Budget(steps=self.steps, minutes=self.minutes, games=self.games, cycles=self.cycles)
        return given if given != Budget() else self.default_budget


class MatchConfig(Settings):
    """What `evaluate` and `render` share."""

    players: list[str] = Field(min_length=2)
    seed: Seed
    device: str
    env: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _has_armies(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values["env"]["name"] not in SCENARIOS:
            raise ValueError(f"env={values['env']['name']} has no armies: matches are in {', '.join(SCENARIOS)}")
        return values
