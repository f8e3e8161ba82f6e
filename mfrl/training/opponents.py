"""Past selves and rivals as opponents, so that an army must beat what it was, and not only what it is."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from mfrl.core.settings import flatten
from mfrl.envs.worlds import Worlds
from mfrl.learners.base import Learner
from mfrl.models.acting import Assignment
from mfrl.models.weights import Weights
from mfrl.players.base import Player
from mfrl.training.config import SelfPlayConfig, TrainConfig

POOL_KEYS = ("self_play.pool", "self_play.renewal", "self_play.seats", "self_play.rivals")
STINT = 64  # steps for which an opponent keeps its seat: about one game


def _facing(config: SelfPlayConfig, worlds: int) -> int:
    """In how many worlds one side is an opponent from the pool."""
    return max(int(config.past_share * worlds), 1) if config.past_share else 0


def seating(worlds: Worlds, config: SelfPlayConfig) -> Tensor:
    """int64 (W, N): the seat of the opponent that plays each slot, or -1. Opponents take the two sides in turn.

    Where there are not two teams, a side is every second agent.
    """
    count, agents = worlds.alive.shape
    world = torch.arange(count, device=worlds.device)[:, None]
    side = worlds.team if len(worlds.team_names) == 2 else torch.arange(agents, device=worlds.device) % 2
    return torch.where((world < _facing(config, count)) & (side != world % 2), world // 2 % config.seats, -1)


def unused_self_play_keys(train: TrainConfig, worlds: int) -> dict[str, str]:
    if train.opponents:
        return dict.fromkeys((*POOL_KEYS, "self_play.past_share"), "with `opponents`, it meets those alone")
    config = train.self_play
    seats = -(-_facing(config, worlds) // 2)
    if not seats:
        return dict.fromkeys(POOL_KEYS, "self_play.past_share is 0")
    return {"self_play.seats": f"these worlds have room for {seats}, so add worlds"} if config.seats > seats else {}


class PastSelves:
    """One learner's reservoir, whose entries are each renewed at a fixed rate: a running average over policies."""

    def __init__(self, learner: Learner, size: int, seats: Sequence[Tensor]) -> None:
        """`seats` has the slots that each seat plays with this learner's past, bool (W, N)."""
        self.present = learner.weights
        self.pool = {name: torch.stack([tensor] * size) for name, tensor in self.present.state().items()}
        self.assignments = [Assignment.of(copy.deepcopy(learner.model), slots) for slots in seats]
        self.seated = [Weights(assignment.model) for assignment in self.assignments]

    def renew(self, which: Tensor) -> None:
        for name, tensor in self.present.state().items():
            torch.where(which.view(-1, *[1] * tensor.dim()), tensor, self.pool[name], out=self.pool[name])

    def seat(self, seat: int, entry: int) -> None:
        for name, tensor in self.seated[seat].state().items():
            tensor.copy_(self.pool[name][entry])

    def state(self) -> dict[str, Tensor]:
        holders = {"pool": self.pool} | {f"seat{seat}": each.state() for seat, each in enumerate(self.seated)}
        return flatten(holders)


class OpponentPool:
    """Each seat is held for a stint by a past self or a rival, drawn evenly from them all."""

    def __init__(
        self, learners: Sequence[Learner], teams: Sequence[Tensor], seat_of: Tensor, config: SelfPlayConfig
    ) -> None:
        """`teams` marks the agents that each learner's model plays, bool (N,)."""
        self.config, self.rivals = config, list[Player]()
        self.seats = [seat_of == seat for seat in range(int(seat_of.max()) + 1)]
        self.selves = [
            PastSelves(learner, config.pool, [seat & team for seat in self.seats])
            for learner, team in zip(learners, teams, strict=True)
            if self.seats and config.pool
        ]
        # Rivals come first, and then the past selves.
        self.holders = torch.arange(len(self.seats), device="cpu") % (len(config.rivals) + config.pool)

    def assignments(self) -> list[Assignment]:
        free = [seat for seat, holder in enumerate(self.holders.tolist()) if holder >= len(self.rivals)]
        return [selves.assignments[seat] for seat in free for selves in self.selves]

    def with_rivals(self, actions: Tensor, acting: Tensor) -> Tensor:
        """`actions` (W, N), with those of the rivals that hold a seat."""
        for seat, holder in zip(self.seats, self.holders.tolist(), strict=True):
            if holder < len(self.rivals):
                actions = torch.where(
                    seat.view(*seat.shape, *[1] * (actions.dim() - 2)), self.rivals[holder](seat & acting), actions
                )
        return actions

    def renew(self, cycles_before: int, cycles: int, random: torch.Generator) -> None:
        """After an iteration that took the worlds from `cycles_before` to `cycles`."""
        if not self.seats:
            return
        device = self.seats[0].device
        renewed = torch.rand(self.config.pool, generator=random, device=device) < self.config.renewal
        for selves in self.selves:
            selves.renew(renewed)
        if cycles // STINT > cycles_before // STINT:
            self.draw_holders(random)

    def draw_holders(self, random: torch.Generator) -> None:
        if not self.config.pool and len(self.seats) == len(self.rivals):
            return
        for seat, slots in enumerate(self.seats):
            drawn = torch.randint(len(self.rivals) + self.config.pool, (), generator=random, device=slots.device)
            self.holders[seat] = holder = int(drawn)
            for selves in self.selves if holder >= len(self.rivals) else ():
                selves.seat(seat, holder - len(self.rivals))

    def past(self) -> dict[str, Tensor]:
        """The part of `state` that does not depend on the worlds."""
        return flatten({f"selves{index}": {"pool": selves.pool} for index, selves in enumerate(self.selves)})

    def state(self) -> dict[str, Tensor]:
        parts = {f"selves{index}": selves.state() for index, selves in enumerate(self.selves)}
        parts |= {f"rival{index}": rival.state() for index, rival in enumerate(self.rivals)}
        return {"holders": self.holders} | flatten(parts)
