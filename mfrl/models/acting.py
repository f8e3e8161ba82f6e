"""Networks choosing actions for their agents. S = W * N is the number of slots."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mfrl.envs.worlds import Sensor
from mfrl.models.networks import Estimates, Inputs, Network, sample

CHUNK = {"cpu": 2**12, "cuda": 2**20}  # rows per pass through a network, which bounds memory


class Seat(NamedTuple):
    """A network, and the agents that it plays."""

    network: Network
    slots: Tensor  # int64, into S, in order

    @classmethod
    def at(cls, network: Network, mask: Tensor) -> "Seat":
        return cls(network, mask.reshape(-1).nonzero()[:, 0])


@torch.no_grad()
def decide(
    sensor: Sensor,
    seats: Sequence[Seat],
    alive: Tensor,
    random: torch.Generator,
    record: Callable[[Tensor, Estimates], None] | None = None,
) -> tuple[Inputs, Tensor]:
    """What every slot was shown, each (S, ...), and the choices (W, N). `record` receives rows and their estimates.

    Agents first act on the last mean action. With more iterations, their choices give the next, and they choose again.
    """
    observation, allowed = (part.flatten(0, 1) for part in sensor.read())
    # The CPU skips the dead. A GPU does not, so that shapes stay fixed and the host need not wait.
    rows = [seat.slots if alive.is_cuda else seat.slots[alive.view(-1)[seat.slots]] for seat in seats]
    choices = torch.zeros_like(alive, dtype=torch.int64)
    for iteration in range(seats[0].network.iterations):
        inputs = Inputs(observation, sensor.census(choices if iteration else None).flatten(0, 1), allowed)
        for seat, playing in zip(seats, rows, strict=True):
            for chunk in playing.split(CHUNK[alive.device.type]):
                estimates = seat.network(Inputs(*(part.index_select(0, chunk) for part in inputs)))
                choices.view(-1)[chunk] = sample(estimates.policy, random)
                if record:
                    record(chunk, estimates)
    return inputs, choices
