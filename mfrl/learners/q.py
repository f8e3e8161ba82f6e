"""MF-Q: off-policy, from a replay buffer, toward the mean-field value of a target network."""

import copy

import torch
from torch import Tensor

from mfrl.learners.base import Learner
from mfrl.learners.experience import Experience
from mfrl.models.networks import Network
from mfrl.models.optimiser import flatten_parameters
from mfrl.training.config import QConfig


class QLearner(Learner):
    figure_names = ("critic_loss", "mean_q", "entropy")

    def __init__(
        self, network: Network, config: QConfig, experience: Experience, owned: Tensor, batch_size: int
    ) -> None:
        super().__init__(network, config, experience, owned, batch_size)
        self.config = config
        self.target = copy.deepcopy(network).requires_grad_(False)
        self.target.temperature = network.temperature
        self.target_weights = flatten_parameters(self.target)

    def loss(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        experience = self.experience
        ahead = self.target(experience.inputs(experience.following(samples)))
        future = torch.where(experience.take("terminated", samples), 0, ahead.value)
        target = experience.take("reward", samples) + self.config.discount * future

        q = self.network.q(experience.take("observation", samples), experience.take("census", samples))
        taken = q.gather(1, experience.take("choice", samples)[:, None])[:, 0]
        loss = (target - taken).square().mean()
        entropy = -(ahead.policy * ahead.log_policy).sum() / len(samples)
        return loss, torch.stack([loss, taken.mean(), entropy]).detach()

    def draw(self, samples: Tensor, count: int, random: torch.Generator) -> Tensor:
        return samples[torch.randint(len(samples), (count,), generator=random, device=samples.device)]

    def anneal(self, progress: float) -> None:
        super().anneal(progress)
        self.network.temperature.fill_(self.config.temperature.geometric(progress))

    def after_update(self) -> None:
        self.target_weights.lerp_(self.optimiser.weights, self.config.target_rate)

    def state(self) -> dict[str, Tensor]:
        return {**super().state(), "target": self.target_weights}
