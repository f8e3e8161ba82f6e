"""MF-Q: off-policy, from a replay buffer, toward the mean-field value of a target network."""

import copy
from collections.abc import Callable
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.core.parts import register
from mfrl.core.settings import GeometricSchedule
from mfrl.envs.observers import Inputs, Spec
from mfrl.learners.base import Averager, Learner, explained_variance
from mfrl.learners.buffer import Job, StepBuffer
from mfrl.models.model import Encoded, Estimates, Model, head
from mfrl.models.weights import Weights

ENTROPY_ROWS = 256  # rows of a batch, which are enough for the dashboard's entropy


class QModel(Model):
    """Q(s, a, mean field) from a duelling head, and Boltzmann's policy over it."""

    temperature: Tensor

    def __init__(self, spec: Spec, algo: Any, network: Any, precision: str | None = None) -> None:
        super().__init__(spec, algo, network, precision)
        if spec.layout and spec.layout.reals:
            raise InputError(
                f"algo={algo.name} learns Q, which needs finite actions: for continuous ones use algo=mfac or ac"
            )
        self.in_spreads = algo.temperature_unit == "spread"
        self.register_buffer("temperature", torch.tensor(algo.temperature.start))
        self.duel = head(self.critic.size, 1 + spec.actions)

    def as_q(self, duel: Tensor) -> Tensor:
        """From (..., 1 + A), a base and the advantages, to Q: the base, plus each advantage less their mean."""
        advantage = duel[..., 1:]
        return advantage + (duel[..., :1] / self.distribution.parts - advantage.mean(-1, keepdim=True))

    def _duel(self, hidden: Tensor) -> Tensor:
        return self.as_q(self.duel(hidden))

    def q(self, inputs: Inputs) -> Tensor:
        """(B, A). Where an action has parts, its Q is the sum of theirs."""
        return self._q(self.encode(inputs))

    def _q(self, encoded: Encoded) -> Tensor:
        q = self._duel(encoded.for_critic)
        return q if encoded.scores is None else q + encoded.scores

    def forward(self, inputs: Inputs) -> Estimates:
        encoded = self.encode(inputs)
        return self.estimates(self._q(encoded), inputs.action_mask)._replace(memory=encoded.memory)

    def present_temperature(self) -> Tensor:
        """In the units of Q. Where entropy is a part of the objective, its weight adds to it."""
        temperature = self.temperature * self.rewards.gain if self.rewards and not self.in_spreads else self.temperature
        return temperature + self._lam() if self.spec.lam else temperature

    def _lam(self) -> Tensor | float:
        return self.spec.lam * (self.rewards.gain if self.rewards else 1)

    def estimates(self, q: Tensor, action_mask: Tensor) -> Estimates:
        """Where entropy is a part of the objective, the value includes it."""
        log_policy, policy = self.distribution(q / self.present_temperature(), action_mask)
        worth = q - self._lam() * log_policy if self.spec.lam else q
        return Estimates(log_policy, policy, (policy * worth).sum(-1), q)


@register("q")
class QLearner(Learner):
    """Q-learning from a replay buffer. With a mean field it is MF-Q, and without one IL.

    `model.q(inputs)` gives Q as (B, A), and `target` is a copy of the model that follows it slowly.
    """

    Model = QModel

    class Settings(Learner.Settings):
        replay: int = Field(ge=2)
        temperature: GeometricSchedule
        temperature_unit: Literal["reward", "spread"]
        target_rate: float = Field(gt=0, le=1)

    def __init__(self, settings: Settings, model: QModel, job: Job) -> None:
        super().__init__(settings, model, job)
        self.target = copy.deepcopy(model)
        self.target_weights = Weights(self.target)

    @classmethod
    def fill_defaults(cls, values: dict[str, Any], was_chosen: Callable[[str], bool]) -> dict[str, Any]:
        usual = "spread" if values.get("normalise") and not was_chosen("algo.temperature") else "reward"
        return values | {"temperature_unit": values.get("temperature_unit") or usual}

    def unused_keys(self) -> dict[str, str]:
        in_vain = {"algo.temperature_unit": "algo.normalise is false"} if not self.settings.normalise else {}
        return super().unused_keys() | in_vain

    def make_buffer(self, job: Job) -> StepBuffer:
        return StepBuffer(job, self.settings.replay)

    def draw(self, samples: Tensor, count: int, random: torch.Generator) -> Tensor:
        return samples[torch.randint(len(samples), (count,), generator=random, device=samples.device)]

    def next_value(self, inputs: Inputs) -> Tensor:
        """(B,): the mean-field value of the next state. No gradient flows through it."""
        return self.target(inputs).value

    def q_and_next_value(self, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Q of each choice and `next_value`, both in the shape of `samples`; and the mean entropy, to log."""
        model, buffer = self.model, self.buffer
        inputs = buffer.inputs(samples)
        *_, q, memory = model(inputs) if model.memory_size else (model.q(inputs), None)
        some = (each.flatten(0, -2)[:ENTROPY_ROWS] for each in (q.detach(), inputs.action_mask))
        acted = buffer.take("acted", samples.flatten()[:ENTROPY_ROWS]) if self.has_teams else None
        entropy = Averager(acted)(model.distribution.entropy(*model.estimates(*some)[:2]))
        taken = q.gather(-1, model.distribution.columns(buffer.take("choice", samples))).sum(-1)
        return taken, self._future(samples, memory), entropy

    @torch.no_grad()
    def _future(self, samples: Tensor, memory: Tensor | None) -> Tensor:
        later = self.buffer.inputs(self.buffer.following(samples).flatten())
        if memory is not None:  # what was stored of the next step's came from older weights
            later = later._replace(memory=memory.flatten(0, -2))
        future = self.next_value(later)
        self.check_shape(future, samples.numel())
        return future.view_as(samples)

    def _own_target(self, samples: Tensor, future: Tensor) -> Tensor:
        future = torch.where(self.buffer.take("terminated", samples), 0, self.bounded(future))
        return self.buffer.take("reward", samples) + self.settings.discount * future

    def loss(self, samples: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        taken, future, entropy = self.q_and_next_value(samples)
        target = self._own_target(samples, future)
        error = target - taken
        loss = error.square().mean()
        metrics = {"critic_loss": loss, "mean_q": self.model.in_reward_units(taken.mean()), "entropy": entropy}
        return loss, metrics | {"explained_variance": explained_variance(target, error, Averager())}

    def anneal(self, progress: float) -> dict[str, float]:
        temperature = self.settings.temperature.at(progress)
        for model in (self.model, self.target):
            model.temperature.fill_(temperature)
        return super().anneal(progress) | {"temperature": temperature}

    def take_statistics(self, steps: int, average: Callable[[Tensor], None]) -> None:
        super().take_statistics(steps, average)
        if self.settings.normalise:
            self.target_weights.copy_buffers(self.weights)

    def after_update(self) -> None:
        self.target_weights.vector.lerp_(self.weights.vector, self.settings.target_rate)
        self.target_weights.copy_buffers(self.weights)

    def state(self) -> dict[str, Tensor]:
        return super().state() | {f"target.{name}": tensor for name, tensor in self.target_weights.state().items()}
