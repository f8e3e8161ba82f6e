"""For the study: waves, with a field that is not indexed by the agent's own actions."""

import mfrl
from mfrl.models import MeanField, Neighbourhood


@mfrl.register("unaimed")
class Unaimed(MeanField):
    """The mean of what the nearest allies have chosen in this step."""

    class Settings(MeanField.Settings):
        waves: int

    def __init__(self, settings, spec):
        super().__init__(settings, spec)
        self.size = spec.actions

    @classmethod
    def neighbourhood(cls, settings):
        return Neighbourhood(form="features", radius=3, waves=settings.waves)

    def forward(self, observation, neighbours):
        counts = neighbours.sum(1)[:, -self.size :]
        return counts / counts.sum(1, keepdim=True).clamp(min=1)
