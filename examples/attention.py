"""A mean field of your own: each agent attends to its nearest neighbours, where the papers take their mean.

python attention.py
mfrl train plugins=[attention.py] algo.mean_field.kind=attention algo.mean_field.neighbours=12
"""

import torch
from torch import nn

import mfrl
from mfrl.models import MeanField, Neighbourhood


@mfrl.register("attention")
class Attention(MeanField):
    class Settings(MeanField.Settings):
        neighbours: int = 6
        radius: float = 3
        width: int = 16
        waves: int = 4  # with 1, the neighbours' actions are those of the last step

    @classmethod
    def neighbourhood(cls, settings):
        return Neighbourhood(form="features", most=settings.neighbours, radius=settings.radius, waves=settings.waves)

    def __init__(self, settings, spec):
        super().__init__(settings, spec)
        self.size = settings.width
        self.query = nn.Linear(spec.features, self.size)
        self.key_and_value = nn.Linear(spec.neighbour_features, 2 * self.size)

    def forward(self, observation, neighbours):
        """(rows, features) and (rows, neighbours, neighbour features) -> (rows, size)."""
        is_padding = neighbours[..., 0] == 0
        key, value = self.key_and_value(neighbours).chunk(2, -1)
        match = (self.query(observation)[:, None] * key).sum(-1) / self.size**0.5
        # A finite floor, so that an agent with no neighbours gets zeros and not NaN.
        weight = torch.softmax(match.masked_fill(is_padding, -1e4), 1) * ~is_padding
        return (weight[..., None] * value).sum(1)


if __name__ == "__main__":
    mfrl.train("battle", "algo.mean_field.kind=attention", steps=500_000)
