"""What a learner has made of `env=game`, as a policy of the limit game, in which the agents are countless."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mfrl.envs.game.observer import GameObserver
from mfrl.envs.observers import Inputs
from mfrl.models.model import Model
from mfrl.solvers.horizon.flow import Decide
from mfrl.solvers.master.population_policy import PopulationPolicy

ENTRIES_AT_ONCE = 2**22  # of the shares, which every row has a copy of


class TrainedPolicy(PopulationPolicy):
    def __init__(self, observer: GameObserver, models: Sequence[Model]) -> None:
        """`models` are one for all populations, or one for each."""
        outline = observer.outline
        _, states, times, _ = outline.sizes
        super().__init__(times, states, outline.actions, outline.populations, outline.shocks)
        self.observer, self.models = observer, nn.ModuleList(models)

    def decisions(self) -> Decide:
        device, places = next(self.parameters()).device, math.prod(self.populations) * self.shape[1]

        @torch.no_grad()
        def decide(t: int, population: Tensor, shocks: Tensor | None) -> Tensor:
            shares = population.reshape(-1, places).to(device)
            shocks = (torch.tensor(0) if shocks is None else shocks).to(device).expand(len(shares))
            chunks = (each.split(max(ENTRIES_AT_ONCE // places**2, 1)) for each in (shocks, shares))
            rows = [self._log_policy(self.observer.in_every_place(t, *each)) for each in zip(*chunks, strict=True)]
            return torch.cat(rows).view(*population.shape, -1).to(population.device, torch.float64).softmax(-1)

        return decide

    def _log_policy(self, inputs: Inputs) -> Tensor:
        if len(self.models) == 1:
            return self.models[0](inputs).log_policy
        each = [model(inputs).log_policy.view(-1, len(self.models), *self.shape[1:]) for model in self.models]
        return torch.stack([own[:, index] for index, own in enumerate(each)], 1).flatten(0, 2)
