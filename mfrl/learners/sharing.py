"""Credit for what an action does to the agents nearby, so that an army aims at winning."""

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.rows import marked
from mfrl.core.settings import Settings
from mfrl.learners.buffer import Job, StepBuffer
from mfrl.models.acting import CHUNK
from mfrl.models.model import Model


class SharingSettings(Settings):
    """An agent's advantage gains those of its allies nearby, and loses those of its enemies."""

    weight: NonNegativeFloat = 0
    after: NonNegativeInt = 0  # updates, until which it is 0
    warm_up: NonNegativeInt = 0  # further updates, over which it rises
    blind: bool = False  # the neighbours' baselines do not see this step's choices

    def risen(self, updates: int) -> float:
        """From 0 to 1."""
        return min(max(updates - self.after + 1, 0) / (self.warm_up + 1), 1)


class Sharing:
    def __init__(self, settings: SharingSettings, job: Job, model: Model) -> None:
        if settings.weight and not job.observer.has_map:
            raise InputError("algo.sharing.weight needs an environment with a map")
        self.settings, self.observer, self.weight = settings, job.observer, 0.0
        self.fields = {"place": torch.zeros((), dtype=torch.int64)} if settings.weight else {}  # for the buffer
        asked = model.neighbourhood
        self._sees_choices = bool(asked and (asked.this_step or asked.iterations > 1))

    def anneal(self, updates: int) -> dict[str, float]:
        settings = self.settings
        self.weight = settings.weight * settings.risen(updates)
        return {"sharing": self.weight} if settings.weight else {}

    def of_neighbours(self, model: Model, buffer: StepBuffer, steps: Tensor, advantage: Tensor) -> Tensor:
        """What each agent's `advantage` (T, L) gains, in those `steps` (T,) of the buffer."""
        if self.settings.blind and self._sees_choices:
            advantage = advantage + _foreseen(model, buffer, steps)
        return self.weight * self.observer.sum_near(buffer.slots, buffer.fields["place"][steps], advantage)

    def unused_keys(self) -> dict[str, str]:
        if self.settings.weight:
            return {} if self._sees_choices else {"algo.sharing.blind": "no agent sees another's choice"}
        return {f"algo.sharing.{key}": "algo.sharing.weight is 0" for key in ("after", "warm_up", "blind")}


@torch.no_grad()
def _foreseen(model: Model, buffer: StepBuffer, steps: Tensor) -> Tensor:
    """(T, L): how far the choices that each agent saw had moved its value.

    Its advantage leaves that out, so those who chose first would get no credit for it.
    """
    lanes, acted = len(buffer.slots), buffer.fields["acted"][steps]
    moved = torch.zeros_like(acted, dtype=torch.float32)
    for places in filter(len, marked(acted).split(CHUNK[steps.device.type])):
        samples = steps[places // lanes] * lanes + places % lanes
        inputs = buffer.inputs(samples)
        blind = model(inputs._replace(neighbours=torch.zeros_like(inputs.neighbours))).value
        moved.put_(places, buffer.take("value", samples) - blind)
    return moved
