"""What learners know of an environment: many worlds, stepped together, as tensors.

Shapes: W worlds, N agent slots in each, A actions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.settings import Settings

if TYPE_CHECKING:
    from PIL.Image import Image


class Neighbourhood(Settings):
    """Whom an agent's mean field covers, and how finely it tells them apart."""

    over: Literal["neighbours", "army"] = "neighbours"
    radius: float = Field(default=6, ge=1, le=6)  # in cells, where the world has a map
    detailed: bool = False  # by more than their action, where the world has more to tell


@dataclass(frozen=True)
class Spec:
    """What a network needs to know of its inputs and outputs."""

    features: int
    actions: int
    # One (types, description) matrix per population of neighbours. Its rows are the census's columns, in order.
    neighbour_types: tuple[Tensor, ...]
    scale: float = 1.0  # brings observations to about unit size
    image: tuple[int, int, int] | None = None  # (height, width, channels), if the features start with an image
    teams: tuple["Spec", ...] = ()  # where teams see different things: each one's own, which are the first features

    def each(self, networks: int) -> tuple["Spec", ...]:
        """For one network that all share, or one per team."""
        return self.teams if len(self.teams) == networks else (self,) * networks


class Outcome(NamedTuple):
    reward: Tensor  # float32 (W, N), zero for those who did not act
    terminated: Tensor  # bool (W, N): the agent's return ends here. A time limit does not end it.


class KnownRewards(NamedTuple):
    """Cases whose Q at discount 0 is known exactly, one a row."""

    observation: Tensor
    census: Tensor
    choice: Tensor
    reward: Tensor


class Sensor(ABC):
    """A network's window on the worlds. Networks make `choices`, which `actions` turns into the worlds' terms."""

    spec: Spec

    @abstractmethod
    def read(self) -> tuple[Tensor, Tensor]:
        """Observations (W, N, features) and the choices allowed, bool (W, N, A), of which there is always one."""

    @abstractmethod
    def census(self, choices: Tensor | None = None) -> Tensor:
        """Each agent's count of neighbours by type, (W, N, types): by their last actions, or else by `choices`."""

    def actions(self, choices: Tensor) -> Tensor:
        return choices

    def known_rewards(self) -> KnownRewards | None:
        """For the dashboard, to measure Q's error."""
        return None


class Worlds(ABC):
    device: torch.device
    alive: Tensor  # bool (W, N)
    finished: Tensor  # bool (W,): the game is over, and the world shows its last state until it restarts
    team: Tensor  # int64 (N,), an index into team_names
    team_names: Sequence[str]
    action_counts: Tensor  # int64 (N,)
    rivals = False  # two like teams play against each other, so that a past self can take either side
    restorable = True  # `state_dict` holds the games in play. If not, they restart when a run resumes
    own_neighbours: Callable | None = None  # a user's function that says who is a neighbour

    @abstractmethod
    def play(self, actions: Tensor) -> Outcome:
        """Advance the unfinished worlds by `actions`, int64 (W, N), which are taken on trust."""

    @abstractmethod
    def restart(self, which: Tensor) -> None:
        """Start a new game in the worlds marked in `which`, bool (W,)."""

    @abstractmethod
    def sensor(self, neighbourhood: Neighbourhood | None) -> Sensor:
        """With no `neighbourhood`, the census has no columns."""

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]:
        """The live tensors that hold all state, so that copying into them restores it."""

    @property
    def acting(self) -> Tensor:
        """bool (W, N): whose actions count in the next step."""
        return self.alive & ~self.finished[:, None]

    def figures(self) -> dict[str, tuple[Tensor, Tensor | int]]:
        """For the dashboard, after a step: each figure's total, and the count that the total is over."""
        return {}

    def picture(self) -> "Image | None":
        """The first world, for the dashboard."""
        return None

    def compile(self) -> None:  # noqa: B027 (optional)
        """Pass the step through torch.compile, where that helps. The first steps are then slow."""

    def reset(self) -> None:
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

    def check(self, actions: Tensor) -> None:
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
        for world, agent in (self.acting & ((actions < 0) | (actions >= self.action_counts))).nonzero()[:1].tolist():
            raise InputError(
                f"action {int(actions[world, agent])} of agent {agent} in world {world}: "
                f"it should be 0 to {int(self.action_counts[agent]) - 1}"
            )
