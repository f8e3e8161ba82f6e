"""A network of your own, with BatchNorm. Its running statistics are saved, and copied wherever its weights go.

python batch_norm.py
mfrl train plugins=[batch_norm.py] network.kind=batch_norm network.width=256
"""

import torch
from torch import nn

import mfrl
from mfrl.models import Network


@mfrl.register("batch_norm")
class BatchNormNetwork(Network):
    class Settings(Network.Settings):
        width: int = 96

    def __init__(self, settings, spec, field_size):
        super().__init__(settings, spec, field_size)
        self.size = settings.width
        self.layers = nn.Sequential(
            nn.Linear(spec.features + field_size, self.size, bias=False),
            nn.BatchNorm1d(self.size),
            nn.ReLU(),
            nn.Linear(self.size, self.size),
            nn.ReLU(),
        )

    def forward(self, observation, field):
        """(rows, features) and (rows, field_size) -> (rows, size). The learner adds the heads for Q or the logits."""
        return self.layers(torch.cat([observation, field], 1))


if __name__ == "__main__":
    mfrl.train("battle", "network.kind=batch_norm", algo="mfq", steps=500_000)
