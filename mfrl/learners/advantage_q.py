"""MF-Q in battle: advantage learning (Bellemare et al. 2016), toward advantages that neighbours share."""

from collections.abc import Callable
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.parts import register
from mfrl.core.settings import Settings, Share
from mfrl.envs.observers import Inputs, Spec
from mfrl.learners.actor_critic import advantages
from mfrl.learners.base import Averager, explained_variance
from mfrl.learners.buffer import Job
from mfrl.learners.q import ENTROPY_ROWS, QLearner, QModel
from mfrl.learners.sharing import Sharing, SharingSettings
from mfrl.models.model import Estimates

ROLLOUTS_KEPT = 3  # credit is given once, so it grows stale


class AdvantageModel(QModel):
    """The head's first output is the value itself, so the value does not change with the size of the advantages."""

    recorded = ("value", "policy")

    def __init__(self, spec: Spec, algo: Any, network: Any, precision: str | None = None) -> None:
        super().__init__(spec, algo, network, precision)
        if spec.lam:
            raise InputError("algo.learner=advantage_q cannot seek entropy, as this game asks: use algo.learner=q")

    def forward(self, inputs: Inputs) -> Estimates:
        _, hidden, scores, memory = self.encode(inputs)
        duel = self.duel(hidden)
        advantage = duel[..., 1:] if scores is None else duel[..., 1:] + scores
        log_policy, policy = self.distribution(advantage / self.present_temperature(), inputs.action_mask)
        return Estimates(log_policy, policy, duel[..., 0], advantage, memory)

    def q(self, inputs: Inputs) -> Tensor:
        _, policy, value, advantage, _ = self(inputs)
        shift = value - (policy.detach() * advantage).sum(-1)
        return advantage + shift[..., None] / self.distribution.parts


class Gap(Settings):
    """How many times their true size the advantages are: before they are shared, and once they fully are."""

    start: float = Field(ge=1, le=1000)
    end: float = Field(ge=1, le=1000)


@register("advantage_q")
class AdvantageQ(QLearner):
    """Q is a value plus an advantage. The value learns from an agent's own rewards, the advantage from shared ones.

    Those are noisy, so each target keeps most of the advantage as it was. It thereby sums about `gap` estimates.
    """

    Model = AdvantageModel

    class Settings(QLearner.Settings):
        gap: Gap
        gae_lambda: Share
        sharing: SharingSettings

    def __init__(self, settings: Settings, model: AdvantageModel, job: Job) -> None:
        self.sharing, self.gap = Sharing(settings.sharing, job, model), settings.gap.start
        extra = {"value": torch.zeros(()), "policy": torch.zeros(model.distribution.finite), "credit": torch.zeros(())}
        super().__init__(settings, model, job._replace(extra={**job.extra, **extra, **self.sharing.fields}))

    @classmethod
    def fill_defaults(cls, values: dict[str, Any], was_chosen: Callable[[str], bool]) -> dict[str, Any]:
        is_open = not was_chosen("algo.replay") and isinstance(values.get("rollout"), int)
        replay = {"replay": ROLLOUTS_KEPT * values["rollout"]} if is_open else {}
        return super().fill_defaults(values, was_chosen) | replay

    def before_learning(self) -> None:
        """Fill the newest rollout's `credit`: the part of an advantage's target that is the same in each replay."""
        buffer, settings, model = self.buffer, self.settings, self.model
        back = torch.arange(min(settings.rollout, buffer.filled - 1), -1, -1, device=self.device)
        steps = (buffer.newest - back) % buffer.capacity
        policy, choice = (buffer.fields[name][steps[:-1]] for name in ("policy", "choice"))
        logits = policy.clamp(min=torch.finfo(policy.dtype).tiny).log() * model.present_temperature()
        credit = (1 - 1 / self.gap) * _centred(logits, policy, model.distribution.columns(choice))
        if self.sharing.weight:
            value, terminated, acted = (buffer.fields[name][steps] for name in ("value", "terminated", "acted"))
            reward = buffer.as_learned(buffer.fields["reward"][steps], terminated)
            own = advantages(reward, value, terminated, acted, settings.discount, settings.gae_lambda)
            credit += self.sharing.of_neighbours(model, buffer, steps[:-1], own[:-1])
        buffer.fields["credit"][steps[:-1]] = credit

    def loss(self, samples: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        buffer, distribution = self.buffer, self.model.distribution
        log_policy, policy, value, advantage, memory = self.model(buffer.inputs(samples))
        target = self._own_target(samples, self._future(samples, memory))
        error = target - value
        # The policy that acted, and not the present one: then credit that any action would have earned moves nothing.
        taken = _centred(
            advantage, buffer.take("policy", samples), distribution.columns(buffer.take("choice", samples))
        )
        critic_loss = error.square().mean()
        advantage_loss = (error.detach() + buffer.take("credit", samples) - taken).square().mean()
        some = (each.detach().flatten(0, -2)[:ENTROPY_ROWS] for each in (log_policy, policy))
        metrics = {"critic_loss": critic_loss, "advantage_loss": advantage_loss}
        metrics |= {"entropy": distribution.entropy(*some).mean(), "mean_q": self.model.in_reward_units(value.mean())}
        metrics["explained_variance"] = explained_variance(target, error, Averager())
        return critic_loss + advantage_loss, metrics

    def anneal(self, progress: float) -> dict[str, float]:
        """The temperature widens with the gap, so the policy softens as the neighbours' advantages come in."""
        schedules, gap, updates = super().anneal(progress), self.settings.gap, int(self.optimiser.steps)
        self.gap = gap.start + (gap.end - gap.start) * self.settings.sharing.risen(updates)
        for model in (self.model, self.target):
            model.temperature.mul_(self.gap)
        return schedules | self.sharing.anneal(updates) | {"gap": self.gap}

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys() | self.sharing.unused_keys()
        if not self.settings.sharing.weight:
            del unused["algo.sharing.after"], unused["algo.sharing.warm_up"]  # the gap follows them too
            if self.sharing.observer.has_map:  # elsewhere conf/ has no value for it, so the user must give one
                unused["algo.gae_lambda"] = "algo.sharing.weight is 0"
        return unused


def _centred(scores: Tensor, policy: Tensor, columns: Tensor) -> Tensor:
    """(...): the `scores` (..., A) of the choices in `columns`, less their mean under `policy`."""
    return scores.gather(-1, columns).sum(-1) - (policy * scores).sum(-1)
