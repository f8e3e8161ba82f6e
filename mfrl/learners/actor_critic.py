"""MF-AC: on-policy. The actor follows a clipped ratio, or in MFFP the mirror step of Xie et al."""

import torch
from torch import Tensor

from mfrl.learners.base import Learner
from mfrl.learners.experience import Experience
from mfrl.models.mirror import mirror_step
from mfrl.models.networks import Network
from mfrl.training.config import ActorCriticConfig


def advantages(
    reward: Tensor, value: Tensor, terminated: Tensor, acted: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimates. All are (steps, S); the last step only lends its value.

    After a time limit comes a step in which nobody acts, so the sum stops there, on the last state's value.
    """
    result = torch.zeros_like(reward)
    for step in reversed(range(len(reward) - 1)):
        future = torch.where(terminated[step], 0, value[step + 1] + gae_lambda * result[step + 1])
        result[step] = torch.where(acted[step], reward[step] + discount * future - value[step], 0)
    return result


class ActorCritic(Learner):
    figure_names = ("critic_loss", "actor_loss", "mean_q", "entropy", "policy_change")

    def __init__(
        self, network: Network, config: ActorCriticConfig, experience: Experience, owned: Tensor, batch_size: int
    ) -> None:
        super().__init__(network, config, experience, owned, batch_size)
        self.config = config
        self.entropy_weight = torch.tensor(config.entropy.start, device=owned.device)

    def loss(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        experience, config = self.experience, self.config
        inputs, choice = experience.inputs(samples), experience.take("choice", samples)[:, None]
        advantage, old_log_policy = experience.take("advantage", samples), experience.take("log_policy", samples)
        estimates = self.network(inputs)
        log_policy, policy, taken = estimates.log_policy, estimates.policy, estimates.q(choice)
        critic_loss = (experience.take("value", samples) + advantage - taken).square().mean()

        entropy = -(policy * log_policy).sum() / len(samples)
        log_ratio = (log_policy.gather(1, choice) - old_log_policy.gather(1, choice))[:, 0]
        if config.mirror is not None:
            alpha, eta = config.mirror.alpha, config.mirror.eta
            q = estimates.advantage.detach()  # the step ignores a shift
            goal = mirror_step(old_log_policy, q, alpha, self.entropy_weight, eta, inputs.allowed)
            actor_loss = torch.where(inputs.allowed, goal.exp() * (goal - log_policy), 0).sum() / len(samples)
        else:
            ratio, scaled = log_ratio.exp(), (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            gain = torch.minimum(ratio * scaled, ratio.clamp(1 - config.clip, 1 + config.clip) * scaled)
            actor_loss = -gain.mean() - self.entropy_weight * entropy
        with torch.no_grad():
            figures = torch.stack([critic_loss, actor_loss, taken.mean(), entropy, log_ratio.square().mean() / 2])
        return actor_loss + config.critic_weight * critic_loss, figures

    def draw(self, samples: Tensor, count: int, random: torch.Generator) -> Tensor:
        reward, value, terminated, acted, advantage = (
            self.experience.fields[name][: self.experience.filled]
            for name in ("reward", "value", "terminated", "acted", "advantage")
        )
        advantage.copy_(advantages(reward, value, terminated, acted, self.config.discount, self.config.gae_lambda))
        passes = -(-count // len(samples))
        order = [torch.randperm(len(samples), generator=random, device=samples.device) for _ in range(passes)]
        return samples[torch.cat(order)[:count]]

    def anneal(self, progress: float) -> None:
        super().anneal(progress)
        self.entropy_weight.fill_(self.config.entropy.linear(progress))
