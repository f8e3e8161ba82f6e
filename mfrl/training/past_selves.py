"""Past selves as opponents, so that an army must beat what it was, and not only what it is."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.envs.worlds import Worlds
from mfrl.learners.base import Learner
from mfrl.models.acting import Seat
from mfrl.models.optimiser import flatten_parameters
from mfrl.players.policy import Policy
from mfrl.training.config import SelfPlayConfig

STINT = 64  # steps for which a past self keeps its seat: about one game


def opponents_seats(worlds: Worlds, config: SelfPlayConfig) -> Tensor:
    """int64 (W, N): the seat of the past self that plays each slot, or -1. They take the two sides in turn."""
    count = len(worlds.finished)
    facing = int(config.past_share * count) if worlds.rivals and config.shared else 0
    world = torch.arange(count, device=worlds.device)[:, None]
    return torch.where((world < facing) & (worlds.team != world % 2), world // 2 % config.seats, -1)


class PastSelves:
    """A reservoir whose entries are each renewed at a fixed rate: a running average over policies.

    Rivals, which are the policies of other runs, come first in it and are never renewed.
    """

    def __init__(self, learner: Learner, seat_of: Tensor, config: SelfPlayConfig) -> None:
        self.present, self.renewal = learner.optimiser.weights, config.renewal
        self.seats = [
            Seat.at(copy.deepcopy(learner.network), seat_of == seat) for seat in range(int(seat_of.max()) + 1)
        ]
        for seat in self.seats:
            seat.network.temperature = learner.network.temperature
        self.seated = [flatten_parameters(seat.network) for seat in self.seats]
        self.pool = self.present.repeat(len(config.rivals) + config.pool if self.seats else 0, 1)
        self.selves = self.pool[len(config.rivals) :]
        if config.rivals and not self.seats:
            raise InputError(
                "self_play.rivals need two armies, a shared network, and a past_share of one world or more"
            )

    def admit(self, rivals: Sequence[Policy]) -> None:
        for weights, rival in zip(self.pool, rivals, strict=False):
            network = copy.deepcopy(self.seats[0].network)
            rival.copy_into([network])
            weights.copy_(flatten_parameters(network))
        for index, weights in enumerate(self.seated):
            weights.copy_(self.pool[index % len(self.pool)])

    def renew(self, steps_before: int, steps: int, random: torch.Generator) -> None:
        """After an iteration that took the worlds from `steps_before` to `steps`."""
        device = self.pool.device
        renewed = torch.rand(len(self.selves), 1, generator=random, device=device) < self.renewal
        torch.where(renewed, self.present, self.selves, out=self.selves)
        if steps // STINT > steps_before // STINT:
            for weights in self.seated:
                weights.copy_(self.pool[torch.randint(len(self.pool), (1,), generator=random, device=device)][0])

    def state(self) -> dict[str, Tensor]:
        return {"pool": self.pool} | {f"seat{index}": weights for index, weights in enumerate(self.seated)}
