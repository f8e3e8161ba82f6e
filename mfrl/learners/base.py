"""What the learners share: minibatches, gradients averaged over ranks, and a CUDA graph round the loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, ClassVar

import torch
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, SerializeAsAny
from torch import Tensor, nn

from mfrl.core.errors import InputError
from mfrl.core.graphs import Graph
from mfrl.core.parts import Part, Registry, is_built_in
from mfrl.core.settings import Schedule
from mfrl.core.settings import Settings as BaseSettings
from mfrl.envs.observers import Spec
from mfrl.learners.buffer import Job, StepBuffer
from mfrl.learners.sampling import Packed, Rows
from mfrl.learners.time_limits import TimeLimits
from mfrl.models.mean_fields import MEAN_FIELDS, MeanField
from mfrl.models.model import Model as BaseModel
from mfrl.models.networks import NETWORKS, Network
from mfrl.models.normalisers import ObservationNormaliser
from mfrl.models.optimiser import Optimiser
from mfrl.models.weights import Weights

LEARNERS: Registry["Learner"] = Registry("learner", "algo.learner")
NOT_OWN = ("model", "target")
UPDATES_BETWEEN_GLANCES = 16  # at the clock
MeanFieldSettings = Annotated[SerializeAsAny[MeanField.Settings], BeforeValidator(MEAN_FIELDS.settings)]
NetworkSettings = Annotated[SerializeAsAny[Network.Settings], BeforeValidator(NETWORKS.settings)]


class Learner(Part, ABC):
    """Trains a model on the steps that its agents have played. Subclass `QLearner` or `ActorCritic` where you can.

    It has `settings`, `model`, `buffer` and `device`. Its attributes that are modules are trained and saved too.
    """

    registry = LEARNERS
    Model: ClassVar[type[BaseModel]]

    class Settings(BaseSettings):
        name: str  # the method's, for people
        learner: str
        discount: float = Field(ge=0, le=1)
        learning_rate: Schedule
        muon: NonNegativeFloat
        max_grad_norm: PositiveFloat
        reuse: float = Field(gt=0, le=100)
        rollout: PositiveInt
        sequence: int = Field(ge=1, le=1024)
        normalise: bool
        mean_field: MeanFieldSettings

    def __init__(self, settings: Any, model: Any, job: Job) -> None:
        self.settings, self.model, self.device = settings, model.eval(), job.slots.device
        extra = {**job.extra, "choice": model.distribution.blank(1, self.device)[0]}
        self.time_limits = TimeLimits(job.example.observation.shape[1], self.device) if settings.normalise else None
        if self.time_limits:
            extra |= {"age": torch.zeros((), dtype=torch.int32), "out_of_time": torch.zeros((), dtype=torch.bool)}
        sampling = self.sampling()
        if model.memory_size and sampling.length == 1 and (sampling.has_teams or self._has_built_in_loss()):
            sampling = Packed(sampling, settings.sequence)
        self._sampling = sampling
        example = job.example._replace(memory=torch.zeros(1, model.memory_size, device=self.device))
        job = job._replace(example=example, extra=extra, rewards=model.rewards, sampling=sampling)
        self.buffer, self.has_teams = self.make_buffer(job), sampling.has_teams
        if self.has_teams and settings.normalise:
            self.states = ObservationNormaliser(Spec(self.buffer.team_shape[1], actions=0)).to(self.device)
            self.buffer.normalise_state = self.states
        self.weights = Weights(model)
        self.batch = torch.zeros(sampling.shape(self.buffer, job.batch_size), dtype=torch.int64, device=self.device)
        self._updates_due = torch.zeros((), dtype=torch.float64, device="cpu")  # the fraction carries over
        self._totals: dict[str, Tensor] = {}
        self.gradient_graph = Graph(self.device, "the gradient")

    def _has_built_in_loss(self) -> bool:
        """Another may take its samples to be (B,)."""
        return is_built_in(next(kind for kind in type(self).__mro__ if "loss" in vars(kind)))

    @cached_property
    def own_modules(self) -> nn.Module:
        """Its attributes that are modules or parameters, but for the model and a target network."""
        modules = nn.Module()
        for name, each in vars(self).items():
            if isinstance(each, nn.Module | nn.Parameter) and name not in NOT_OWN:
                setattr(modules, name, each)
        return modules.to(self.device).eval()

    @cached_property
    def optimiser(self) -> Optimiser:
        """It is made on first use, after a subclass has built its modules."""
        settings = self.settings
        optimiser = Optimiser([self.weights, self._own_weights], settings.learning_rate.start, settings.max_grad_norm)
        if settings.muon:
            layers = nn.ModuleList(filter(None, [self.model.network, self.model.memory])).modules()
            hidden = [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
            optimiser.use_muon(hidden, settings.muon)
        return optimiser

    @cached_property
    def _own_weights(self) -> Weights:
        shared = [getattr(self, name).parameters() for name in NOT_OWN if isinstance(vars(self).get(name), nn.Module)]
        return Weights(self.own_modules, without=chain(*shared))

    @property
    def all_models(self) -> list[BaseModel]:
        """The model, and its copies."""
        return [each for each in vars(self).values() if isinstance(each, BaseModel)]

    def trained_state(self) -> dict[str, Tensor]:
        """The weights and buffers of the model, and of its own modules if it has any."""
        own = {f"own.{name}": each for name, each in self._own_weights.state().items() if each.numel()}
        return self.weights.state() | own

    @classmethod
    def fill_defaults(cls, values: dict[str, Any], was_chosen: Callable[[str], bool]) -> dict[str, Any]:
        """Fill in those of `algo`'s values that depend on which keys the user chose."""
        return values

    def sampling(self) -> Rows:
        """The shape in which `loss` gets its samples: `Rows()`, `Sequences(length)` or `Teams(length)`."""
        return Rows()

    @abstractmethod
    def make_buffer(self, job: Job) -> StepBuffer:
        """The buffer of recent steps that it learns from."""

    @abstractmethod
    def draw(self, samples: Tensor, count: int, random: torch.Generator) -> Tensor:
        """`count` of `samples` (B,) to train on. For sequences or teams, each stands for where one starts."""

    @abstractmethod
    def loss(self, samples: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and scalars for the dashboard. Tensors in, tensors out, so that a graph can hold it."""

    def anneal(self, progress: float) -> dict[str, float]:
        """Follow the schedules to the share of the budget that is spent, and return their values."""
        self.optimiser.learning_rate = self.settings.learning_rate.at(progress)
        return {"learning_rate": self.optimiser.learning_rate}

    def before_learning(self) -> None:
        """Runs after each rollout, before its updates, even if none is due."""

    def after_update(self) -> None:
        """Runs after each step of the optimiser."""

    def after_learning(self) -> None:
        """Runs after the updates that follow a rollout."""

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint holds, besides the buffer's."""
        limits = self.time_limits.state() if self.time_limits else {}
        return {**self.trained_state(), **self.optimiser.state(), **limits, "owed": self._updates_due}

    def unused_keys(self) -> dict[str, str]:
        reason = "its loss has samples of its own" if self.model.memory_size else "the network has no memory"
        return self.model.unused_keys() | ({} if isinstance(self._sampling, Packed) else {"algo.sequence": reason})

    def take_statistics(self, steps: int, average: Callable[[Tensor], None]) -> None:
        """Let the model's normalisers count the newest `steps`."""
        if not self.time_limits:
            return
        buffer, samples, flat = self.buffer, self.buffer.latest(steps), self.buffer.flat
        stride = self.model.observations.stride(len(samples))
        self.time_limits.update(buffer, samples, stride)
        self.model.observations.update(flat["observation"][samples[::stride]], average)
        if self.has_teams:
            starts = buffer.teams_of(samples)
            self.states.update(buffer.fields["state"].flatten(0, 1)[starts], average)
            teams = buffer.of_teams(starts)
            reward, ends = buffer.paid_to_team(teams), buffer.take("team_terminated", teams)
            age = (buffer.take("age", teams) * buffer.take("acted", teams)).amax(-1)
        else:
            reward, ends, age = (flat[name][samples] for name in ("reward", "terminated", "age"))
        self.model.rewards.update(reward, ends, age, average)
        self.time_limits.bound_values(reward, ends, self.model.rewards)

    def bounded(self, value: Tensor) -> Tensor:
        """Within what the rewards seen so far could sum to, where rewards are normalised and are all that counts."""
        return value.clamp(*self.time_limits.values) if self.time_limits and not self.model.spec.lam else value

    def learn(
        self,
        fresh: float,
        random: torch.Generator,
        average: Callable[[Tensor], None],
        is_out_of_time: Callable[[], bool],
    ) -> dict[str, tuple[float, int]]:
        """Train in proportion to the number of `fresh` samples. Returns each metric's total, and the updates."""
        self.before_learning()
        self._updates_due += fresh * self.settings.reuse / self.batch.numel()
        updates = int(self._updates_due)
        self._updates_due -= updates
        drawn = self._batches(updates, random) if updates else None
        for total in self._totals.values():
            total.zero_()
        with self._training() if updates else nullcontext():
            for update in range(updates):
                if update and update % UPDATES_BETWEEN_GLANCES == 0 and is_out_of_time():
                    updates = update
                    break
                if drawn is None:  # this rank has nothing to add, but the others wait for it
                    self.optimiser.gradient.zero_()
                else:
                    self.batch.copy_(drawn[update])
                    self.find_gradient()
                average(self.optimiser.gradient)
                self.optimiser.step()
                self.after_update()
        # The weights too, since unlike processors round the same step differently.
        for tensor in filter(Tensor.is_floating_point, self.trained_state().values()) if updates else ():
            average(tensor)
        self.after_learning()
        totals = torch.stack([*self._totals.values()]).tolist() if drawn is not None else []
        return {name: (total, updates) for name, total in zip(self._totals, totals, strict=False)}

    def _batches(self, updates: int, random: torch.Generator) -> Tensor | None:
        if not len(starts := self._sampling.starts(self.buffer)):
            return None
        each = self.batch.shape[self.batch.dim() > 1]
        return self._sampling.batches(self.buffer, self.draw(starts, updates * each, random).view(updates, each))

    def dry_run(self, random: torch.Generator | None = None) -> None:
        """Find one gradient, so that a faulty part shows before the run begins. With no `random`, on the first step."""
        drawn = self._batches(1, random) if random else None
        first = torch.arange(self.batch.numel(), device=self.device).view_as(self.batch) % len(self.buffer.slots)
        self.batch.copy_(first if drawn is None else drawn[0])
        with self._training():
            self.find_gradient()
        if not self._totals["loss"].isfinite():
            self.diagnose()
            raise InputError(f"the loss of {self.label()} is not finite")

    def diagnose(self) -> None:
        """If the last batch shows why a loss was not finite, say so."""
        if not self.buffer.fields["reward"].isfinite().all():
            raise InputError("the environment paid a reward that is not finite")
        self.model.diagnose(self.buffer.inputs(self.batch))

    def _gradient(self) -> None:
        result = self.loss(self.batch)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError(f"the loss of {self.label()} should return a tensor and a dict of metrics")
        loss, metrics = result
        scalars = {"loss": loss, **metrics}
        for name, value in scalars.items():
            self.check_shape(value, what=f"its {name!r}, a tensor")
        self.optimiser.backward(loss + self.model.mean_field.penalty())
        self._totals |= {name: loss.new_zeros(()) for name in scalars if name not in self._totals}
        torch._foreach_add_([self._totals[name] for name in scalars], [value.detach() for value in scalars.values()])

    def find_gradient(self) -> None:
        """Of the loss on `self.batch`, with the model in training mode."""
        self.gradient_graph.run(self._gradient)

    @contextmanager
    def _training(self) -> Iterator[None]:
        for module in (self.model, self.own_modules):
            module.train()
        try:
            yield
        finally:
            for module in (self.model, self.own_modules):
                module.eval()


class Averager:
    """Takes means over the samples of a batch. With `real`, flags in the samples' shape, it leaves out the others."""

    def __init__(self, real: Tensor | None = None) -> None:
        self._weights = None if real is None else real / real.sum().clamp(min=1)

    def __call__(self, values: Tensor) -> Tensor:
        return values.mean() if self._weights is None else (values * self._weights).sum()

    def by_column(self, values: Tensor) -> Tensor:
        """For `values` that have one more axis than the samples."""
        rows = values.flatten(0, -2)
        return rows.mean(0) if self._weights is None else self._weights.flatten() @ rows

    def variance(self, values: Tensor) -> Tensor:
        return values.var() if self._weights is None else self((values - self(values)).square())


def explained_variance(target: Tensor, error: Tensor, mean: Averager) -> Tensor:
    """1 if a critic is right, and 0 if it is no better than a constant."""
    return 1 - mean.variance(error.detach()) / mean.variance(target).clamp(min=1e-12)


LearnerSettings = Annotated[SerializeAsAny[Learner.Settings], BeforeValidator(LEARNERS.settings)]
