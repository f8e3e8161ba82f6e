"""MF-AC: on-policy. The actor follows a clipped ratio, or in MFFP the mirror step of Xie et al."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.parts import register
from mfrl.core.settings import Schedule, Settings, Share
from mfrl.envs.observers import Inputs, Spec
from mfrl.learners.base import Averager, Learner, explained_variance
from mfrl.learners.buffer import Job, StepBuffer
from mfrl.learners.sharing import Sharing, SharingSettings
from mfrl.models.mirror import mirror_step
from mfrl.models.model import Estimates, Model, head

LARGEST_LOG_RATIO = 20  # a narrow Gaussian that has moved would otherwise overflow
LEAST_SPREAD = 0.1  # of normalised advantages. Less is the critic's noise between rare rewards, not to be blown up
FOLLOWING_GAMES = ("discount", "gae_lambda")  # unless the user sets them
SHARE_OF_A_LIFE = 0.1  # over which an advantage sums rewards, before it trusts the critic


def advantages(
    reward: Tensor, value: Tensor, terminated: Tensor, acted: Tensor, discount: float | Tensor, gae_lambda: float
) -> Tensor:
    """Generalised advantage estimates. All are (steps, L); the last step only lends its value.

    After a time limit comes a step in which nobody acts, so the sum stops there, on the last state's value.
    """
    result = torch.zeros_like(reward)
    for step in reversed(range(len(reward) - 1)):
        future = torch.where(terminated[step], 0, value[step + 1] + gae_lambda * result[step + 1])
        result[step] = torch.where(acted[step], reward[step] + discount * future - value[step], 0)
    return result


def neglect(share: Tensor, even: Tensor, floor: Tensor) -> Tensor:
    """How far each action's `share` has fallen below `floor` times a uniform policy's `even` one. Both are (A,).

    An action that seldom pays would else die out before the agents learn when it does. The shares are over the whole
    batch, so the policy is free to spend them in the states where they cost least.
    """
    return (even * ((floor * even + 1e-9) / (share + 1e-9)).log().clamp(min=0)).sum()


class ActorCriticModel(Model):
    recorded = ("value", "log_policy")

    def __init__(self, spec: Spec, algo: Any, network: Any, precision: str | None = None) -> None:
        super().__init__(spec, algo, network, precision)
        self.duel = head(self.critic.size, 1 + self.distribution.finite * (algo.critic == "q"))
        self.actor = head(self.network.size, spec.actions)

    def acts_on_field(self, algo: Any) -> bool:
        return self.mean_field.is_for_actor if algo.field_in_actor is None else algo.field_in_actor

    def least_discount(self, algo: Any) -> float | None:
        return algo.least_discount

    def _heads(self, for_actor: Tensor, for_critic: Tensor) -> Sequence[Tensor]:
        return self.actor(for_actor), self.duel(for_critic)

    def forward(self, inputs: Inputs) -> Estimates:
        for_actor, for_critic, scores, memory = self.encode(inputs)
        logits, duel = self._heads(for_actor, for_critic)
        log_policy, policy = self.distribution(logits if scores is None else logits + scores, inputs.action_mask)
        return Estimates(log_policy, policy, duel[..., 0], duel[..., 1:] if duel.shape[-1] > 1 else None, memory)


class MirrorSettings(Settings):
    alpha: PositiveFloat
    eta: float = Field(ge=0, lt=1)
    estimate: Literal["samples", "critic"] = "critic"  # of the advantage: by the actions taken, or by the critic's Q


@register("actor_critic")
class ActorCritic(Learner):
    """An actor and a critic that learn from the newest rollout. With a mean field it is MF-AC, and without one AC.

    Its buffer also has `value`, `advantage` and `log_policy`, as they were when the agents acted.
    """

    Model = ActorCriticModel

    class Settings(Learner.Settings):
        critic: Literal["q", "value"]
        field_in_actor: bool | None
        gae_lambda: Share
        least_discount: Share | None
        least_gae_lambda: Share | None
        bootstrap: Share
        critic_weight: PositiveFloat
        entropy: Schedule
        action_floor: Schedule
        clip: PositiveFloat
        mirror: MirrorSettings | None
        sharing: SharingSettings

        @model_validator(mode="after")
        def _mirror_step_is_sound(self) -> Self:
            if self.mirror and self.mirror.alpha * max(self.entropy.start, self.entropy.end) > 1:
                raise ValueError("algo.mirror.alpha times algo.entropy should be 1 or less")
            if self.mirror and self.mirror.estimate == "critic" and self.critic != "q":
                raise ValueError("algo.mirror needs algo.critic=q, or else algo.mirror.estimate=samples")
            return self

    def __init__(self, settings: Settings, model: ActorCriticModel, job: Job) -> None:
        self.sharing = Sharing(settings.sharing, job, model)
        super().__init__(settings, model, job)
        if model.spec.layout and settings.mirror and (settings.mirror.eta or settings.mirror.estimate == "critic"):
            raise InputError("where an action has parts or reals, algo.mirror needs eta=0 and estimate=samples")
        self.entropy_weight = torch.tensor(settings.entropy.start, device=self.device)
        self.action_floor = torch.tensor(settings.action_floor.start, device=self.device)

    @classmethod
    def fill_defaults(cls, values: dict[str, Any], was_chosen: Callable[[str], bool]) -> dict[str, Any]:
        fixed = [key for key in FOLLOWING_GAMES if was_chosen(f"algo.{key}") and not was_chosen(f"algo.least_{key}")]
        return values | {f"least_{key}": None for key in fixed}

    def make_buffer(self, job: Job) -> StepBuffer:
        extra = {
            "value": torch.zeros(()),
            "advantage": torch.zeros(()),
            "log_policy": torch.zeros(self.model.distribution.recorded),
        }
        if self.settings.sharing.weight:
            extra |= self.sharing.fields | {"shared_advantage": torch.zeros(())}
        return StepBuffer(job, self.settings.rollout + 1, extra)

    def present_discount(self) -> float | Tensor:
        """`algo.discount`, or less while games are short."""
        return self.model.rewards.discount if self.model.rewards else self.settings.discount

    def present_gae_lambda(self) -> float:
        """`algo.gae_lambda`, or less while games are short."""
        least, most = self.settings.least_gae_lambda, self.settings.gae_lambda
        if least is None or not self.model.rewards:
            return most
        return min(max(1 - 1 / (SHARE_OF_A_LIFE * (float(self.model.rewards.oldest) + 1)), least), most)

    def at_time_limit(self, value: Tensor) -> Tensor:
        """What a return goes on with, if its last state has that `value`."""
        return self.settings.bootstrap * self.bounded(value) if self.settings.normalise else value

    def estimate_advantages(self) -> None:
        """Fill the buffer's `advantage`, before the updates that follow a rollout."""
        settings, filled = self.settings, self.buffer.filled
        fields = {name: field[:filled] for name, field in self.buffer.fields.items()}
        reward = fields["reward"]
        if lam := self.model.spec.lam:
            reward = reward - lam * self.model.distribution.log_probability(fields["log_policy"], fields["choice"])
        reward = self.buffer.as_learned(reward, fields["terminated"])
        value = fields["value"]
        if settings.normalise:
            value = torch.where(fields["out_of_time"], self.at_time_limit(value), value)
        steps = reward, value, fields["terminated"], fields["acted"]
        own = fields["advantage"].copy_(advantages(*steps, self.present_discount(), self.present_gae_lambda()))[:-1]
        if settings.sharing.weight:
            played = torch.arange(filled - 1, device=self.device)
            near = self.sharing.of_neighbours(self.model, self.buffer, played, own) if self.sharing.weight else 0
            torch.add(own, near, out=fields["shared_advantage"][:-1])

    def draw(self, samples: Tensor, count: int, random: torch.Generator) -> Tensor:
        self.estimate_advantages()
        passes = -(-count // len(samples))
        order = [torch.randperm(len(samples), generator=random, device=samples.device) for _ in range(passes)]
        return samples[torch.cat(order)[:count]]

    def loss(self, samples: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        inputs = self.buffer.inputs(samples)
        estimates = self.model(inputs)
        actor_loss, metrics = self.actor_loss(samples, inputs.action_mask, estimates)
        target, error, mean = self.critic_errors(samples, estimates)
        critic_loss = mean(error.square())
        metrics |= {"critic_loss": critic_loss, "actor_loss": actor_loss}
        metrics["explained_variance"] = explained_variance(target, error, mean)
        metrics["mean_q"] = self.model.in_reward_units(mean(target - error.detach()))
        return actor_loss + self.settings.critic_weight * critic_loss, metrics

    def critic_errors(self, samples: Tensor, estimates: Estimates) -> tuple[Tensor, Tensor, Averager]:
        """The returns, by how much the critic misses them, and how to take a mean of those."""
        target = self.buffer.take("value", samples) + self.buffer.take("advantage", samples)
        taken = estimates.q(self.model.distribution.columns(self.buffer.take("choice", samples)))
        return target, target - taken, Averager()

    def actor_loss(self, samples: Tensor, allowed: Tensor, estimates: Estimates) -> tuple[Tensor, dict[str, Tensor]]:
        """With its metrics. `allowed` is the action mask."""
        buffer, settings, mirror = self.buffer, self.settings, self.settings.mirror
        distribution, log_policy, policy = self.model.distribution, estimates.log_policy, estimates.policy
        old_log_policy = buffer.take("log_policy", samples)
        mean = Averager(buffer.take("acted", samples) if self.has_teams else None)
        entropy = mean(distribution.entropy(log_policy, policy))
        change = mean(distribution.divergence(log_policy, policy, old_log_policy))
        metrics = {"policy_change": change, "entropy": entropy}
        if mirror is not None and mirror.estimate == "critic":  # torch 2.11 cannot trace a bare `if mirror`
            assert estimates.advantage is not None
            q = estimates.advantage.detach()  # the step ignores a shift
            q = q / self.model.rewards.gain if self.model.rewards else q  # lambda is a temperature, in units of reward
            goal = mirror_step(old_log_policy, q, mirror.alpha, self.entropy_weight, mirror.eta, allowed)
            loss = mean(torch.where(allowed, goal.exp() * (goal - log_policy), 0).sum(-1))
        else:
            choice = buffer.take("choice", samples)
            new, old = (distribution.log_probability(each, choice) for each in (log_policy, old_log_policy))
            ratio = (new - old).clamp(max=LARGEST_LOG_RATIO).exp()
            advantage = buffer.take("shared_advantage" if settings.sharing.weight else "advantage", samples)
            least = LEAST_SPREAD if settings.normalise else 1e-8
            scaled = (advantage - mean(advantage)) / mean.variance(advantage).sqrt().clamp(min=least)
            if mirror is not None:
                divergence = change
                if mirror.eta:  # from the old policy with the uniform one mixed in, which a step of size 0 gives
                    mixed = mirror_step(old_log_policy, old_log_policy, 0, 0, mirror.eta, allowed)
                    divergence = mean(distribution.divergence(log_policy, policy, mixed))
                gain = mean(ratio * scaled) - divergence / mirror.alpha
            else:
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                gain = mean(torch.minimum(ratio * scaled, clipped * scaled))
                metrics["clip_fraction"] = mean((clipped != ratio).float())
            loss = -gain - self.entropy_weight * entropy
        if settings.action_floor.start or settings.action_floor.end:
            _, uniform = distribution(torch.zeros_like(allowed, dtype=policy.dtype), allowed)
            loss = loss + neglect(mean.by_column(policy), mean.by_column(uniform), self.action_floor)
        return loss, metrics

    def anneal(self, progress: float) -> dict[str, float]:
        weight = self.settings.entropy.at(progress)
        self.entropy_weight.fill_(weight)
        self.action_floor.fill_(self.settings.action_floor.at(progress))
        return super().anneal(progress) | {"entropy": weight} | self.sharing.anneal(int(self.optimiser.steps))

    def after_learning(self) -> None:
        self.buffer.keep_newest()

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys() | self.sharing.unused_keys()
        if self.settings.mirror:
            unused["algo.clip"] = "algo.mirror takes the place of the clipped ratio"
        if self.settings.sharing.weight and self.settings.mirror and self.settings.mirror.estimate == "critic":
            unused["algo.sharing"] = "algo.mirror.estimate=critic takes no advantage from samples"
        if not self.settings.normalise:
            keys = "algo.least_discount", "algo.least_gae_lambda", "algo.bootstrap"
            unused |= dict.fromkeys(keys, "algo.normalise is false")
        if not self.model.mean_field.size:
            unused["algo.field_in_actor"] = "there is no mean field"
        return unused
