"""The reward that the ring and the room share."""

from torch import Tensor, nn


class Congestion(nn.Module):
    """`alone` (states, actions), less `aversion` (states,) times the share of the population in the agent's cell."""

    alone: Tensor
    aversion: Tensor

    def __init__(self, alone: Tensor, aversion: Tensor) -> None:
        super().__init__()
        self.register_buffer("alone", alone)
        self.register_buffer("aversion", aversion[:, None])

    def forward(self, t: int, occupancy: Tensor) -> Tensor:
        return self.alone - self.aversion * occupancy.sum(-1, keepdim=True)
