"""What learners know of an environment: many worlds, stepped together, as tensors.

Shapes: W worlds, N agent slots in each, A actions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.parts import Part, Registry
from mfrl.envs.channel import Channel
from mfrl.envs.observers import Neighbourhood, Observation, Observer, Spec
from mfrl.envs.scenes import Scene, SceneObserver

if TYPE_CHECKING:
    from PIL.Image import Image

    from mfrl.games import HorizonGame

ENVIRONMENTS: Registry["Worlds"] = Registry(
    "environment",
    "env",
    "mfrl.envs.battle.engine",
    "mfrl.envs.repeated.ising",
    "mfrl.envs.repeated.squeeze",
    "mfrl.envs.pettingzoo.adapter",
    "mfrl.envs.pettingzoo.gymnasium",
    "mfrl.envs.game.worlds",
)
Metrics = dict[str, tuple[Tensor | float, Tensor | int]]  # each one's total, and the count that the total is over
GameMetrics = dict[str, tuple[Tensor, Tensor]]  # the same for each world by itself, (W,) each
INFO = "info/"  # begins the name of a game metric that a user's environment gave in its `infos`
Description = Mapping[str, Any]  # what a policy keeps of the worlds that it trained in, as plain data
# From an observation, the agents to play, bool (1, N), each one's team (N,), and the names of the first slots,
# to their actions (1, N).
Chooser = Callable[[Observation, Tensor, Tensor, Sequence[Any]], Tensor]


class Outcome(NamedTuple):
    """What a step pays, and whose return it ends. Both are (W, N)."""

    reward: Tensor  # float32 (W, N), zero for those who did not act
    terminated: Tensor  # bool (W, N): the agent's return ends here. A time limit does not end it.


class RemoteGame(Protocol):
    """One game that somebody else steps, rebuilt from its PettingZoo observations so that an observer can read it."""

    observer: Observer

    def act(self, observations: Any, infos: Any, choose: Chooser) -> Any:
        """Actions by name, or as a tuple if the game has tuples."""


class Named(Protocol):
    """The worlds as a player that is written against PettingZoo sees them. `agents` are indices into N."""

    def reset_arguments(self, world: int) -> dict[str, Any]: ...

    def observations(self, world: int, agents: list[int]) -> dict[Any, Any]: ...

    def stacked(self, slots: Tensor) -> Tensor:
        """The observations of `slots`, which index W * N in order, along one axis."""

    def choices(self, agents: list[int], actions: list[Any]) -> NDArray:
        """`actions` as the worlds take them. One that does not exist is refused."""


class Worlds(Part, ABC):
    """W copies of an environment that step together, as tensors, each with slots for N agents.

    A subclass sets `alive`, `finished`, `team` and `action_counts`, and defines `scene`, `play`, `restart` and
    `state_dict`.
    """

    registry = ENVIRONMENTS
    family: ClassVar[str] = ""  # the built-in environment whose policies can play here
    opposed: ClassVar[bool] = False  # two like teams play against each other, so a player can take either side
    bots: ClassVar[tuple[str, ...]] = ()  # players to report against, the strongest last
    has_champion = False  # the shipped champion was trained here, and so is the one to measure against
    is_pettingzoo: ClassVar[bool] = False  # it steps copies of a PettingZoo environment, in Python
    restorable: ClassVar[bool] = True  # `state_dict` holds the games in play. If not, they restart when a run resumes
    tuning: ClassVar[str] = "general"  # for a user's environment, the files of conf/tuning/ that it takes
    limit_game: "HorizonGame | None" = None  # that countless agents would play, where a policy is judged exactly
    training_keys: ClassVar[tuple[str, ...]] = ()  # settings that only conf/ reads, and hands to the learner

    alive: Tensor  # bool (W, N)
    finished: Tensor  # bool (W,): the game is over, and the world shows its last state until it restarts
    team: Tensor  # int64 (N,), an index into team_names
    team_names: Sequence[str] = ("agent",)
    action_counts: Tensor  # int64 (N,)
    cycle: Tensor  # int64 (W,): the steps that each game has lasted. Only a player that remembers needs it

    def __init__(self, settings: Any, worlds: int, device: torch.device, seed: int | None) -> None:
        self.settings, self.device = settings, device

    @abstractmethod
    def play(self, actions: Tensor, order: Tensor | None = None) -> Outcome:
        """Advance the unfinished worlds by `actions`, int64 (W, N), which are taken on trust.

        `order`, int64 (W, N), ranks the agents by when they chose, if they chose one after another.
        """

    @abstractmethod
    def restart(self, which: Tensor) -> None:
        """Start a new game in the worlds marked in `which`, bool (W,)."""

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]:
        """The live tensors that hold all state, so that copying into them restores it."""

    @property
    def acting(self) -> Tensor:
        """bool (W, N): whose actions count in the next step."""
        return self.alive & ~self.finished[:, None]

    @property
    def out_of_time(self) -> Tensor:
        """bool (W, N): who is shown the state at a time limit, and will not act on it."""
        return self.alive & self.finished[:, None]

    @property
    def away(self) -> Tensor | None:
        """bool (W, N): who has left for now. What the next step pays them, or ends, counts for their last action."""
        return None

    def close(self) -> None:
        """Release what the worlds hold, such as a simulator."""

    # How policies see the worlds. A new environment needs only `scene`.

    def scene(self) -> Scene:
        """What the agents see now."""
        raise InputError(f"{self.label()} should define scene()")

    def observer(self, neighbourhood: Neighbourhood | None = None, trained_in: Description | None = None) -> Observer:
        """For a new policy, or for one that has kept the description `trained_in`."""
        scene = self.scene()
        spec = Spec(scene.features.shape[2], scene.action_mask.shape[2])
        team_actions = [spec.actions] * len(self.team_names)
        return SceneObserver(spec, self.team, team_actions, neighbourhood, scene.links is not None)

    def heard(self) -> Tensor | None:
        """bool (W, N): whose intentions reach their neighbours in this step. None if no message is ever lost."""
        is_lossy = isinstance(self.settings, Channel) and self.settings.message_loss
        return self.settings.heard(self.message_keys(), len(self.team)) if is_lossy else None

    def message_keys(self) -> Tensor:
        """int64 (W,): a number that is new in each step, from which the lost messages follow."""
        return torch.randint(2**32, self.finished.shape, device=self.device)

    def global_state(self) -> Tensor | None:
        """float32 (W, F): all that there is to know of each world, for a learner of teams. None if there is no such."""
        return None

    def describe(self) -> dict[str, Any]:
        return {}

    @classmethod
    def view_options(cls, trained_in: Description) -> dict[str, bool]:
        """The arguments with which a PettingZoo environment shows a policy all that it needs."""
        return {}

    @classmethod
    def remote(cls, trained_in: Description, neighbourhood: Neighbourhood | None, **given: Any) -> RemoteGame:
        """`given` has the arguments of `Policy.reset`, and its `neighbours`."""
        raise InputError("this policy is for the batched worlds alone: play it with policy.player(worlds)")

    def by_name(self, options: Mapping[str, Any]) -> Named:
        """`options` are a player's `env_options`."""
        raise InputError(f"{self.label()} has no agents' names, so a player of your own there should subclass Player")

    # How a policy is scored and drawn.

    def restart_from_seeds(self, which: Tensor, seeds: Sequence[int]) -> None:
        """`restart`, with the games that PettingZoo's `reset` would give for `seeds`, one for each marked world."""
        self.restart(which)

    def metrics(self) -> Metrics:
        """For the dashboard, after a step. The final report has their means."""
        return {}

    def game_metrics(self) -> GameMetrics:
        """Figures of whole games. A world's are read in the step in which its game ends.

        Outside a CUDA graph, further figures may join at the end as the games go on.
        """
        return {}

    def begin_measuring(self) -> int:
        """Prepare for the final report, and return how many steps it should play before it counts any."""
        self.reset()
        return 0

    def picture(self) -> "Image | None":
        """The first world, for the dashboard."""
        return None

    def survivors(self) -> Tensor:
        """int64 (W, teams)."""
        return torch.stack([(self.alive & (self.team == team)).sum(1) for team in range(len(self.team_names))], 1)

    def painter(self, names: tuple[str, str], pixels: int) -> Callable[[], "Image"]:
        """A function that draws the first world for a film."""
        raise InputError(f"{self.label()} cannot be filmed")

    def report_options(self, max_cycles: int) -> dict[str, Any]:
        """The settings that differ in the games against `bots`."""
        return {}

    # What the trainer asks before it starts.

    @classmethod
    def config(cls) -> dict[str, Any]:
        """For a user's environment, what conf/env/NAME.yaml would hold."""
        return {}

    @classmethod
    def algo_defaults(cls, settings: Any) -> Mapping[str, Any]:
        """Values for keys of `algo` that follow from the settings, and so cannot stand in conf/."""
        return {}

    @classmethod
    def miniature(cls, settings: Any, device: torch.device) -> tuple[Self, int]:
        """One world to try a job on, which is quick to build, and how many agents a real one has."""
        worlds = cls(settings, 1, device, 0)
        worlds.check_layout(1)
        return worlds, len(worlds.team)

    @classmethod
    def check_device(cls, settings: Any, device: torch.device, at_length: bool) -> list[str]:
        """Raise if a GPU plays these worlds differently from the CPU. Returns a line for each thing that holds."""
        return []

    def check_layout(self, worlds: int) -> None:
        agents = len(getattr(self, "team", ()))
        layout = {"team": (agents,), "action_counts": (agents,), "alive": (worlds, agents), "finished": (worlds,)}
        for name, shape in layout.items():
            if not agents or getattr(getattr(self, name, None), "shape", None) != shape:
                raise InputError(
                    f"{self.label()} should set self.{name} to a tensor of shape {shape if agents else '(N,)'}"
                )

    def unused_keys(self) -> dict[str, str]:
        """The keys of training that would be ignored here, each with the reason."""
        return {}

    @property
    def fits_a_graph(self) -> bool:
        """Whether a step `without_syncs` has fixed shapes, changes its state in place, and asks the host nothing."""
        return False

    def without_syncs(self, invalid: Tensor) -> AbstractContextManager:
        """Within this, a step that would need to ask the host sets `invalid`, a bool, and its results are void."""
        return nullcontext()

    # For loops of one's own.

    def blank_actions(self) -> Tensor:
        """Action 0 for every agent, int64 (W, N)."""
        return torch.zeros_like(self.alive, dtype=torch.int64)

    def random_actions(self, random: torch.Generator) -> Tensor:
        """A uniform action for every agent, int64 (W, N)."""
        return (torch.rand(self.alive.shape, generator=random, device=self.device) * self.action_counts).long()

    def reset(self) -> None:
        """Start a new game in every world."""
        self.restart(torch.ones_like(self.finished))

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Check `actions`, play them, and restart the worlds that finish.

        Returns rewards (W, N), whose return ended (W, N), and which worlds restarted (W,).
        """
        self.check(actions)
        reward, terminated = self.play(actions)
        restarted = self.finished.clone()
        self.restart(restarted)
        return reward, terminated, restarted

    @cached_property
    def _fewest_actions(self) -> int:
        return int(self.action_counts.min())

    def check(self, actions: Tensor, among: Tensor | None = None) -> None:
        """Refuse actions that do not exist, `among` those marked or else all who act."""
        alive = self.alive
        if not isinstance(actions, Tensor) or (actions.dtype, actions.shape) != (torch.int64, alive.shape):
            given = f"{actions.dtype} {tuple(actions.shape)}" if isinstance(actions, Tensor) else type(actions).__name__
            raise InputError(f"actions should be an int64 tensor of shape {tuple(alive.shape)}, not {given}")
        if actions.device != alive.device:
            raise InputError(f"actions are on {actions.device}, but the worlds are on {alive.device}")
        # On the CPU, one pass: unsigned, a negative number is a huge one.
        lowest, highest = actions.aminmax() if actions.is_cuda else (0, actions.numpy().view("uint64").max())
        if (lowest >= 0) & (highest < self._fewest_actions):
            return
        among = self.acting if among is None else among
        for world, agent in (among & ((actions < 0) | (actions >= self.action_counts))).nonzero()[:1].tolist():
            raise InputError(
                f"action {int(actions[world, agent])} of agent {agent} in world {world}: "
                f"it should be 0 to {int(self.action_counts[agent]) - 1}"
            )


def refuse(options: Mapping[str, Any], unused: Collection[str], reason: str) -> None:
    """`Request.refuse`, for the arguments of a Python call that composes no config."""
    for key in options.keys() & unused:
        raise InputError(f"{key} has no effect here: {reason}")
