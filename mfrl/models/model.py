"""A mean field and a network, to which a learner adds its heads. Shapes: B rows, A actions."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from mfrl.core.errors import InputError
from mfrl.core.parts import is_built_in
from mfrl.core.rows import concatenated, looked_up
from mfrl.envs.observers import MOST_HITS, Inputs, Neighbourhood, Spec
from mfrl.models.distributions import distribution_for
from mfrl.models.mean_fields import MEAN_FIELDS, Field
from mfrl.models.memory import Memory
from mfrl.models.networks import NETWORKS, Layers
from mfrl.models.normalisers import ObservationNormaliser, Rescale, RewardNormaliser


class Estimates(NamedTuple):
    """What a model makes of its inputs. B stands for their leading axes."""

    log_policy: Tensor  # (B, A)
    policy: Tensor  # (B, A)
    value: Tensor  # (B,): the mean-field value, the sum of policy * Q
    advantage: Tensor | None = None  # (B, A): Q, but for a shift in each row. None if the critic ignores the action
    memory: Tensor | None = None  # (B, memory_size), for the next step

    def q(self, columns: Tensor) -> Tensor:
        """(B,): Q of the choices that stand in `columns` (B, parts)."""
        if self.advantage is None:
            return self.value
        chosen = self.advantage.gather(-1, columns).sum(-1)
        return self.value + chosen - (self.policy.detach() * self.advantage).sum(-1)


class Encoded(NamedTuple):
    """In float32: at a low temperature, bfloat16's rounding of Q would choose the action."""

    for_actor: Tensor  # (B, network.size)
    for_critic: Tensor  # (B, critic.size)
    scores: Tensor | None  # (B, A), to add to the logits or to Q
    memory: Tensor | None  # (B, memory_size), for `Estimates`


class AttackScorer(nn.Module):
    """One score for any attack, from the hits that its target can take, before and after those promised."""

    GAIN = 3  # so that the few entries learn as quickly as the dense layers

    terms: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.Parameter(torch.zeros(2, MOST_HITS + 1))
        promised, needed = torch.cartesian_prod(*[torch.arange(MOST_HITS + 1)] * 2).T
        entries = nn.functional.one_hot(torch.stack([needed, (needed - promised).clamp(min=0)], 1))
        self.register_buffer("terms", self.GAIN * entries.flatten(1).float(), persistent=False)

    def forward(self, needed: Tensor, promised: Tensor | None) -> Tensor:
        """(B, targets) each."""
        index = needed if promised is None else torch.add(needed, promised.clamp(0, MOST_HITS), alpha=MOST_HITS + 1)
        return looked_up(self.table(), index.long())

    def table(self) -> Tensor:
        """The scores by the hits promised, and then by those needed, flat."""
        return self.terms @ self.tables.view(-1)


class Model(nn.Module, ABC):
    """All that a policy needs to act: a mean field, a network, and in a subclass the heads of a family of learners.

    It is a plain PyTorch module, so hooks, swapped layers, `torch.func` and `torch.export` work on it.
    """

    recorded: ClassVar[tuple[str, ...]] = ()  # the fields of `Estimates` that its learner keeps from acting

    def __init__(self, spec: Spec, algo: Any, network: Any, precision: str | None = None) -> None:
        super().__init__()
        self.spec, self.dtype = spec, torch.bfloat16 if precision == "bfloat16" else torch.float32
        self.neighbourhood = self.neighbourhood_for(algo)
        self.mean_field = MEAN_FIELDS[algo.mean_field.kind](algo.mean_field, spec)
        field_size = _size(self.mean_field)
        self.field = Layers(field_size, network.field_hidden if field_size else [])
        # The policy comes from the network, so the mean field joins after it if only the critic may see it.
        self.field_is_late = bool(field_size) and not self.acts_on_field(algo)
        early, late = (0, self.field.size) if self.field_is_late else (self.field.size, 0)
        self.network = NETWORKS[network.kind](network, spec, early)
        if network.memory and self.network.memory_size:
            raise InputError(f"network.memory should be 0, since {self.network.label()} has a memory of its own")
        self.memory = Memory(_size(self.network), network.memory) if network.memory else None
        self.memory_size: int = network.memory or self.network.memory_size
        self.critic = Layers(_size(self.network) + late, network.critic_hidden)
        self.scorer = AttackScorer() if spec.targets else None
        self.distribution = distribution_for(spec)
        self.observations = ObservationNormaliser(spec) if algo.normalise else Rescale(spec.scale, self.dtype)
        self.rewards = RewardNormaliser(algo.discount, self.least_discount(algo)) if algo.normalise else None
        self.is_built_in = all(is_built_in(type(part)) for part in (self, self.mean_field, self.network))

    @staticmethod
    def neighbourhood_for(algo: Any) -> Neighbourhood | None:
        """What its mean field asks of the observer."""
        part = MEAN_FIELDS[algo.mean_field.kind]
        try:
            return part.neighbourhood(algo.mean_field)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{part.label()}: {' '.join([*map(str, fault['loc']), fault['msg']])}") from None

    def acts_on_field(self, algo: Any) -> bool:
        return True

    def least_discount(self, algo: Any) -> float | None:
        return None

    @abstractmethod
    def forward(self, inputs: Inputs) -> Estimates:
        """The policy and the value. A subclass applies its heads to what `encode` gives."""

    def encode(self, inputs: Inputs) -> Encoded:
        """Through the mean field and the network.

        Of several leading axes the first is time. Where a later step's memory is NaN, it follows from the step before.
        """
        leading = inputs.observation.shape[:-1]
        if len(leading) == 1:
            return self._encode_rows(inputs)
        rows = Inputs(*(part.flatten(0, len(leading) - 1) for part in inputs))
        whole = (
            self._step_by_step(rows, leading[0]) if self.network.memory_size else self._encode_rows(rows, leading[0])
        )
        shaped = Encoded._make(each if each is None else each.unflatten(0, leading) for each in whole)
        return shaped._replace(for_critic=shaped.for_actor) if whole.for_critic is whole.for_actor else shaped

    def _step_by_step(self, rows: Inputs, steps: int) -> Encoded:
        done: list[Encoded] = []
        for *seen, memory in zip(*(part.chunk(steps) for part in rows), strict=True):
            memory = memory.where(~memory.isnan(), done[-1].memory) if done else memory
            done.append(self._encode_rows(Inputs._make([*seen, memory])))
        return Encoded._make(each[0] if each[0] is None else concatenated(each, 0) for each in zip(*done, strict=True))

    def _encode_rows(self, inputs: Inputs, steps: int = 1) -> Encoded:
        spec, rows, dtype = self.spec, inputs.observation.shape[0], self.dtype
        observation = inputs.observation
        if observation.shape[1] > spec.features:  # another team sees more
            observation = observation[:, : spec.features]
        observation = self._observe(observation)
        neighbours = inputs.neighbours.float()
        if spec.neighbour_scale != 1:
            neighbours = neighbours * spec.neighbour_scale
        halved = dtype == torch.bfloat16
        with torch.autocast(observation.device.type, dtype, cache_enabled=False) if halved else nullcontext():
            field = self.mean_field(observation, neighbours)
            field = field if isinstance(field, Field) else Field(field)
            self.mean_field.check_shape(field.vector, rows, self.mean_field.size)
            vector = field.vector.to(dtype)
            vector = self.field(vector) if self.field else vector
            hidden, memory = self._through_network(observation, vector[:, :0] if self.field_is_late else vector, inputs)
            self.network.check_shape(hidden, rows, self.network.size)
            if self.memory is not None:
                hidden, memory = self.memory(hidden, inputs.memory, steps)
            judged = torch.cat([hidden, vector], 1) if self.field_is_late else hidden
            judged = self.critic(judged) if self.critic else judged
        scores = None
        if self.scorer:
            promised = None if self.field_is_late else field.promised
            scores = nn.functional.pad(self.scorer(inputs.targets, promised), (spec.actions - spec.targets, 0))
        if field.scores is not None:
            self.mean_field.check_shape(field.scores, rows, spec.actions, what="Field.scores")
            scores = field.scores.float() if scores is None else scores + field.scores
        for_actor = hidden.float()
        return Encoded(for_actor, for_actor if judged is hidden else judged.float(), scores, memory)

    def _through_network(self, observation: Tensor, field: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        network = self.network
        if not network.memory_size:
            return network(observation, field), None
        both = network(observation, field, inputs.memory)
        if not (isinstance(both, tuple) and len(both) == 2):
            raise InputError(f"{network.label()} has a memory_size, so it should return its features and its memory")
        network.check_shape(both[1], *inputs.memory.shape, what="a memory")
        return both[0], both[1].float()

    def _observe(self, observation: Tensor) -> Tensor:
        return self.observations(observation).to(self.dtype)

    def in_reward_units(self, value: Tensor) -> Tensor:
        return self.rewards.in_reward_units(value) if self.rewards else value

    @torch.no_grad()
    def diagnose(self, inputs: Inputs) -> None:
        """If the weights are sound and a part makes a number that is not finite of `inputs`, say which."""

        def check(part: Any, _: Any, output: Any) -> None:
            tensors = output if isinstance(output, tuple) else (output,)
            if not all(tensor.isfinite().all() for tensor in tensors if tensor is not None):
                raise InputError(f"{part.label()} returned a number that is not finite")

        if not inputs.observation.isfinite().all():
            raise InputError("the environment gave an observation that is not finite")
        if all(weights.abs().max() < 1e6 for weights in self.parameters() if weights.numel()):
            with self.mean_field.register_forward_hook(check), self.network.register_forward_hook(check):
                self(inputs)

    def unused_keys(self) -> dict[str, str]:
        unused = self.network.unused_keys()
        return unused if self.mean_field.size else unused | {"network.field_hidden": "there is no mean field"}


def _size(part: Any) -> int:
    if not isinstance(getattr(part, "size", None), int):
        raise InputError(f"{part.label()} should set self.size to the width of its output")
    return part.size


def head(inputs: int, outputs: int) -> nn.Linear:
    """With small weights, so that the first policy is near uniform."""
    layer = nn.Linear(inputs, outputs)
    with torch.no_grad():
        layer.weight *= 0.05
        layer.bias.zero_()
    return layer
