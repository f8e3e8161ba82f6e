"""The types and limits of the keys for training. Their values and meanings are in conf/."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, PrivateAttr

from mfrl.core.errors import InputError
from mfrl.core.parts import Origin
from mfrl.core.settings import Seed, Settings, Share
from mfrl.learners.base import LearnerSettings, NetworkSettings

PYTHON_OBJECT = "<given to mfrl.train>"  # in `env`, stands for what a file cannot hold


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
    plugins: list[str]  # as they were named. Reading a run never imports them
    parts: list[Origin]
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
    network: NetworkSettings
    self_play: SelfPlayConfig
    checkpoint_seconds: NonNegativeFloat
    report_seconds: NonNegativeFloat
    final_cycles: PositiveInt
    algo: LearnerSettings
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
