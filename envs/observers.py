"""What a policy is shown of the worlds. Shapes: S = W * N slots, B rows of them, A choices."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator
from torch import Tensor

from mfrl.core.settings import Settings

MOST_HITS = 6  # `targets` counts no further


class Neighbourhood(Settings):
    """What a mean field asks to know of each agent's neighbours."""

    # counts: (B, types), how many neighbours are of each type. A type is an action, unless `detailed`.
    # features: (B, most, D), each of the nearest by itself. Feature 0 is 1 for a neighbour and 0 for padding.
    # intentions: (B, types + 1), counts of what earlier waves chose in this step, and then the wave's number.
    form: Literal["counts", "features", "intentions"] = "counts"
    over: Literal["neighbours", "army"] = "neighbours"
    radius: float = Field(default=6, ge=1, le=6)  # in cells, where the world has a map
    detailed: bool = False  # count by direction and health too, and count enemies
    most: int = Field(default=8, ge=1, le=256)
    waves: int = Field(default=1, ge=1, le=64)  # above 1, actions are this step's, as far as they have been chosen
    iterations: int = Field(default=1, ge=1, le=100)  # above 1, all choose again, on the choices just made

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.waves > 1 and (self.form == "counts" or self.iterations > 1):
            raise ValueError("a mean field with waves should ask for features or intentions, in one iteration")
        if self.over == "army" and (self.detailed or self.form == "features"):
            raise ValueError("algo.mean_field.over=army: this mean field takes offsets, so it needs neighbours")
        return self

    @property
    def this_step(self) -> bool:
        """No action is known when the step begins. If not, the last step's are."""
        return self.form == "intentions" or self.waves > 1


class ActionLayout(NamedTuple):
    """An action that is more than one choice. Its mask has `options` columns for each part, and one for each real."""

    parts: int
    options: int
    reals: int


@dataclass(frozen=True)
class Spec:
    """What a model needs to know of its inputs and outputs, such as the widths `features` and `actions`."""

    features: int
    actions: int
    scale: float = 1.0  # brings observations to about unit size
    image: tuple[int, int, int] | None = None  # (height, width, channels), if the features start with an image
    # One (types, description) matrix per population of neighbours. Its rows are the counts' columns, in order.
    neighbour_types: tuple[Tensor, ...] = ()
    neighbour_features: int = 0  # D
    neighbour_scale: float = 1.0
    aimed: bool = False  # intentions have a column for each of the agent's own choices: the claims on its cell
    targets: int = 0  # how many choices, the last ones, strike a target whose remaining hits are known
    layout: ActionLayout | None = None  # with one, a choice is float32 (parts + reals), and counts come as means
    teams: tuple["Spec", ...] = ()  # where teams see different things: each one's own, which are the first features
    lam: float = 0.0  # the weight of the policy's entropy in what agents seek, in units of reward

    def each(self, models: int) -> tuple["Spec", ...]:
        """For one model that all share, or one per team."""
        return self.teams if len(self.teams) == models else (self,) * models


class Inputs(NamedTuple):
    """All that a model is shown, in the compact types in which it is stored. B may stand for several axes."""

    observation: Tensor  # (B, features)
    neighbours: Tensor  # see `Neighbourhood`
    action_mask: Tensor  # bool (B, A), which always allows one
    targets: Tensor  # (B, targets): the hits that each can still take, or 0 where there is none
    memory: Tensor  # float32 (B, memory_size): what the network gave out in the step before. Zeros in a life's first


class Observation(ABC):
    """One step as the agents see it. It holds tensors only, and nothing of it outlives the step."""

    def __init__(self, features: Tensor, action_mask: Tensor, targets: Tensor | None = None) -> None:
        """All come as (W, N, ...), and are kept as (S, ...)."""
        self.features, self.action_mask = features.flatten(0, 1), action_mask.flatten(0, 1)
        self.places = self.action_mask[:, :0]  # on a map, int64 (S,): where each agent stands
        self.targets = self.features[:, :0] if targets is None else targets.flatten(0, 1)

    def inputs(self, rows: Tensor, wave: int = 0) -> Inputs:
        return self.own_inputs(rows)._replace(neighbours=self.neighbours(rows, wave))

    def own_inputs(self, rows: Tensor) -> Inputs:
        features, mask, targets = (
            part.index_select(0, rows) for part in (self.features, self.action_mask, self.targets)
        )
        return Inputs(features, features[:, :0], mask, targets, features[:, :0])

    @abstractmethod
    def neighbours(self, rows: Tensor, wave: int = 0) -> Tensor:
        """What the `Neighbourhood` asked for, for the slots `rows` (B,). With none asked for, (B, 0)."""

    @abstractmethod
    def announce(self, rows: Tensor, choices: Tensor) -> None:
        """Let neighbours know that the slots `rows` have made `choices` (B,)."""

    def actions(self, choices: Tensor) -> Tensor:
        """`choices` (W, N), which may be in each agent's own frame, as the worlds take them."""
        return choices


class KnownRewards(NamedTuple):
    """Cases whose Q at discount 0 is known exactly, one a row."""

    inputs: Inputs
    choice: Tensor
    reward: Tensor


class Observer(ABC):
    """Builds observations for one model's needs. It keeps tables, and no state."""

    spec: Spec
    shows_rewards = has_map = False
    working_bytes = 0  # that observing takes for one slot, beyond a few copies of its inputs

    @abstractmethod
    def observe(self, worlds: Any, among: Tensor | None = None) -> Observation:
        """`worlds` are the `Worlds` that made this observer, or a `RemoteGame` like them.

        With `among`, bool (W, N), only those agents' rows will be read.
        """

    def sum_near(self, slots: Tensor, places: Tensor, values: Tensor) -> Tensor:
        """On a map: for each of `slots` (L,), the `values` (steps, L) of allies nearby, less those of enemies."""
        raise NotImplementedError

    def known_rewards(self) -> KnownRewards | None:
        """For the dashboard, to measure Q's error."""
        return None

    def unused_keys(self) -> dict[str, str]:
        """The keys that would be ignored here, each with the reason."""
        return {}
