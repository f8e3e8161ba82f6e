"""The types and limits of the keys for training. Their values and meanings are in conf/."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, PrivateAttr

from mfrl.core.composition import Request
from mfrl.core.errors import InputError
from mfrl.core.parts import Origin
from mfrl.core.settings import Seed, Settings, Share
from mfrl.learners.base import LearnerSettings, NetworkSettings
from mfrl.players.policy import Policy
from mfrl.players.roster import Entry, find_player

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

    @property
    def only_steps(self) -> int | None:
        """`steps`, if nothing else can end the run."""
        return self.steps if self == Budget(steps=self.steps) else None

    def spent(self, steps: float, seconds: float, games: float, cycles: float) -> float:
        """The share that is used up."""
        used = ((steps, self.steps), (seconds / 60, self.minutes), (games, self.games), (cycles, self.cycles))
        return min(max((amount / limit for amount, limit in used if limit), default=1), 1)


class Sizes(Settings):
    agents: PositiveInt
    batch_size: PositiveInt
    memory_mb: PositiveFloat
    budgets: tuple[PositiveInt, PositiveInt] | None = None  # from and to, in a rank's agent-steps. None: any


class TrainConfig(Budget):
    seed: Seed
    run_dir: str
    init_from: str | None
    opponents: list[str]
    snapshots: int = Field(ge=0, le=10_000)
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
    final_cycles: NonNegativeInt
    algo: LearnerSettings
    env: dict[str, Any]  # `name`, and options that the environment checks itself
    _objects: dict[str, Any] = PrivateAttr({})
    _players: dict[str, Any] = PrivateAttr({})

    def holding(self, request: Request) -> Self:
        """A copy that holds the Python objects among `env`'s options and the players."""
        copy = self.model_copy()
        copy._objects, copy._players = request.objects, request.players
        return copy

    @property
    def given_players(self) -> dict[str, Any]:
        """Those that came from Python, by the names that stand for them."""
        return self._players

    @property
    def pool(self) -> SelfPlayConfig:
        """Whom the learner meets besides itself. `opponents` take every world, with no past self among them."""
        if not self.opponents:
            return self.self_play
        alone = {"past_share": 1, "pool": 0, "rivals": self.opponents, "seats": len(self.opponents)}
        return self.self_play.model_copy(update=alone)

    def find_rivals(self, saved: Sequence[Policy | None] | None = None) -> list[Entry]:
        """`saved` has the policies among them, as a checkpoint holds those."""
        named = zip(self.pool.rivals, saved or [None] * len(self.pool.rivals), strict=True)
        return [Entry(policy.join, policy) if policy else find_player(name, self._players) for name, policy in named]

    def env_with_objects(self) -> dict[str, Any]:
        for key in self.env.keys() - self._objects.keys():
            if self.env[key] == PYTHON_OBJECT:
                raise InputError(f"this run's {key} came from Python: give it again, in mfrl.train(..., resume=DIR)")
        return self.env | self._objects

    @property
    def budget(self) -> Budget:
        given = Budget(steps=self.steps, minutes=self.minutes, games=self.games, cycles=self.cycles)
        return given if given != Budget() else self.default_budget
