"""MAPPO (Yu et al. 2022): each agent follows PPO's clipped ratio, on the advantage of its whole team."""

from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from mfrl.core.parts import register
from mfrl.learners.actor_critic import ActorCritic, ActorCriticModel, advantages
from mfrl.learners.base import Averager
from mfrl.learners.buffer import Job
from mfrl.learners.sampling import Teams
from mfrl.models import Layers
from mfrl.models.model import Estimates, head

CRITIC_HIDDEN = [128, 64]


@register("mappo")
class Mappo(ActorCritic):
    """A team's value is what a central critic makes of the state, plus the mean of what its agents make of their views.

    The second part brings their memory and their mean field. An agent that dies keeps its share in what follows.
    """

    class Settings(ActorCritic.Settings):
        critic: Literal["value"]

        @model_validator(mode="after")
        def _shares_with_the_team_alone(self) -> Self:
            if self.sharing.weight:
                raise ValueError("algo.sharing.weight should be 0, since a whole team already shares one advantage")
            return self

    def __init__(self, settings: Settings, model: ActorCriticModel, job: Job) -> None:
        super().__init__(settings, model, job)
        _, state_size = self.buffer.team_shape
        self.critic = nn.Sequential(Layers(state_size, CRITIC_HIDDEN), head(CRITIC_HIDDEN[-1], 1))

    @classmethod
    def fill_defaults(cls, values: dict[str, Any], was_chosen: Callable[[str], bool]) -> dict[str, Any]:
        own = {"critic": "value", "sharing": {"weight": 0}, "mirror": None}  # whatever suits other actor-critics
        return super().fill_defaults(values, was_chosen) | {
            key: own[key] for key in own if not was_chosen(f"algo.{key}")
        }

    def sampling(self) -> Teams:
        return Teams(1)

    def team_value(self, samples: Tensor, values: Tensor) -> Tensor:
        """From the agents' `values` (..., N) to the team's (...)."""
        own = (values * self.buffer.take("alive", samples)).sum(-1) / self.buffer.take("team_size", samples)
        return self.critic(self.buffer.take("state", samples))[..., 0] + own

    @torch.no_grad()
    def estimate_advantages(self) -> None:
        buffer, rollout = self.buffer, self.buffer.of_every_team()  # (steps, teams, N)
        acted = buffer.take("acted", rollout).any(-1)
        value = self.team_value(rollout, buffer.take("value", rollout))
        value = value.where(acted, self.at_time_limit(value))
        steps = buffer.take("team_reward", rollout), value, buffer.take("team_terminated", rollout), acted
        advantage = advantages(*steps, self.present_discount(), self.present_gae_lambda())
        # The newest step begins the next rollout, so its agents keep their own values.
        buffer.put("advantage", rollout[:-1], advantage[:-1, :, None])
        buffer.put("value", rollout[:-1], value[:-1, :, None])

    def critic_errors(self, samples: Tensor, estimates: Estimates) -> tuple[Tensor, Tensor, Averager]:
        first = samples[..., 0]
        target = self.buffer.take("value", first) + self.buffer.take("advantage", first)
        error = target - self.team_value(samples, estimates.value)
        return target, error, Averager(self.buffer.take("acted", samples).any(-1))
