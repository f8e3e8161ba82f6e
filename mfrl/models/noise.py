"""Random numbers for acting."""

from math import prod

import torch
from torch import Tensor


class Predrawn:
    """A step's numbers, all drawn before it, so that a CUDA graph of the step needs no generator.

    The first step draws as it goes, and shows how many are needed. They are exponential, as a choice of action needs.
    """

    def __init__(self, generator: torch.Generator, device: torch.device) -> None:
        self.generator, self.device, self._used = generator, device, 0
        self._numbers: Tensor | None = None

    def draw(self) -> None:
        if self._numbers is None and self._used:
            self._numbers = torch.empty(self._used, device=self.device)
        if self._numbers is not None:
            self._numbers.exponential_(generator=self.generator)

    def rewind(self) -> None:
        self._used = 0

    def take(self, *shape: int) -> Tensor:
        first, self._used = self._used, self._used + prod(shape)
        if self._numbers is None:
            return exponential(self.generator, self.device, *shape)
        return self._numbers[first : self._used].view(shape)


Random = torch.Generator | Predrawn


def exponential(random: Random, device: torch.device, *shape: int) -> Tensor:
    """Above 0, with a mean of 1."""
    if isinstance(random, Predrawn):
        return random.take(*shape)
    return torch.empty(shape, device=device).exponential_(generator=random)


def uniform(random: Random, device: torch.device, *shape: int) -> Tensor:
    """From 0 to 1."""
    if isinstance(random, Predrawn):
        return random.take(*shape).neg().exp_()
    return torch.rand(shape, generator=random, device=device)
