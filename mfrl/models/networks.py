"""The one network behind every learner. Shapes: B rows, A actions."""

from collections.abc import Sequence
from itertools import pairwise
from math import e, log2, prod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mfrl.core.errors import InputError
from mfrl.envs.worlds import Spec
from mfrl.models.mean_fields import MeanField
from mfrl.training.config import ActorCriticConfig, NetworkConfig, QConfig

LOG2_E = log2(e)
FORBIDDEN = -1e30  # a logit that gives probability zero, and whose products stay finite
LARGEST_MAP = 16  # pixels a side that dense layers take directly


class Inputs(NamedTuple):
    observation: Tensor  # (B, features)
    census: Tensor  # (B, types)
    allowed: Tensor  # bool (B, A)


class Estimates(NamedTuple):
    log_policy: Tensor  # (B, A)
    policy: Tensor  # (B, A)
    value: Tensor  # (B,): the mean-field value, the sum of policy * Q
    advantage: Tensor  # (B, A): Q, but for a shift in each row

    def q(self, choice: Tensor) -> Tensor:
        """(B,): Q of `choice` (B, 1)."""
        return self.value + self.advantage.gather(1, choice)[:, 0] - (self.policy.detach() * self.advantage).sum(1)


class Layers(nn.Sequential):
    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        sizes = [inputs, *widths]
        super().__init__(*(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU(inplace=True))))
        self.size = sizes[-1]


class ImageEncoder(nn.Module):
    def __init__(self, shape: tuple[int, int, int], config: NetworkConfig) -> None:
        super().__init__()
        self.shape, self.convolutions = shape, nn.Sequential()
        height, width, channels = shape
        for outputs, kernel, stride in _convolutions(config, height, width):
            self.convolutions.extend([nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU(inplace=True)])
            height, width, channels = (height - kernel) // stride + 1, (width - kernel) // stride + 1, outputs
            if min(height, width) < 1:
                raise InputError(f"network.convolutions leave nothing of an image of {shape[0]} x {shape[1]}")
        self.dense = Layers(height * width * channels, config.image_hidden)

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.convolutions(pixels.unflatten(1, self.shape).permute(0, 3, 1, 2))
        return self.dense(maps.permute(0, 2, 3, 1).flatten(1))


def _convolutions(config: NetworkConfig, height: int, width: int) -> list[tuple[int, int, int]]:
    """For `auto`, none on a small image, and else as many as halve it to less than that."""
    if config.convolutions != "auto":
        return config.convolutions
    layers: list[tuple[int, int, int]] = []
    while max(height, width) > (LARGEST_MAP // 2 if layers else LARGEST_MAP) and min(height, width) >= 3:
        layers.append((32 if layers else 16, 3, 2))
        height, width = (height - 1) // 2, (width - 1) // 2
    return layers


class Network(nn.Module):
    """Q(s, a, mean field), with a duelling head, and a policy: an actor's, or else Boltzmann's over Q."""

    temperature: Tensor

    def __init__(
        self, spec: Spec, config: NetworkConfig, algo: QConfig | ActorCriticConfig, precision: str | None = None
    ) -> None:
        super().__init__()
        if config.convolutions not in ([], "auto") and not spec.image:
            raise InputError("network.convolutions need an image to work on; in battle, set env.view=magent2")
        self.width, self.scale, self.iterations = spec.features, spec.scale, algo.mean_field.iterations
        self.halved = precision == "bfloat16"
        self.register_buffer("temperature", torch.tensor(algo.temperature.start if algo.learner == "q" else 1.0))
        self.image = ImageEncoder(spec.image, config) if spec.image else None
        self.pixels = prod(spec.image) if spec.image else 0
        self.features = Layers(spec.features - self.pixels, config.feature_hidden * (spec.features > self.pixels))
        self.mean_field = MeanField(spec.neighbour_types, algo.mean_field)
        self.field = Layers(self.mean_field.size, config.field_hidden if self.mean_field.size else [])
        # The policy comes from the trunk, so the mean field joins after it if only the critic may see it.
        self.field_in_trunk = algo.learner == "q" or algo.field_in_actor
        early, late = (self.field.size, 0) if self.field_in_trunk else (0, self.field.size)
        self.trunk = Layers((self.image.dense.size if self.image else 0) + self.features.size + early, config.hidden)
        self.critic = Layers(self.trunk.size + late, config.critic_hidden)
        self.duel = nn.Linear(self.critic.size, 1 + spec.actions)
        self.actor = None if algo.learner == "q" else nn.Linear(self.trunk.size, spec.actions)
        self._initialise()

    @torch.no_grad()
    def _initialise(self) -> None:
        for part in (self.image, self.features, self.field, self.trunk, self.critic):
            for layer in part.modules() if part else ():
                if isinstance(layer, nn.Linear | nn.Conv2d):
                    nn.init.kaiming_normal_(layer.weight)
                    layer.bias.zero_()  # type: ignore[union-attr]
        for head in filter(None, (self.duel, self.actor)):  # small, so that the first policy is near uniform
            head.weight *= 0.05
            head.bias.zero_()

    def heads(self, observation: Tensor, census: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The duelling head's base (B, 1) and advantages (B, A), and the actor's logits (B, A)."""
        dtype = torch.bfloat16 if self.halved else torch.float32
        mean = self.mean_field(census).to(dtype) if self.mean_field.size else None
        with torch.autocast(observation.device.type, torch.bfloat16, self.halved, cache_enabled=False):
            seen = observation[:, : self.width].to(dtype, copy=True).mul_(self.scale)
            parts = [self.features(seen[:, self.pixels :])]
            if self.image:
                parts.append(self.image(seen[:, : self.pixels]))
            field = [] if mean is None else [self.field(mean)]
            hidden = self.trunk(_joined(parts + field * self.field_in_trunk))
            judged = self.critic(_joined([hidden] + field * (not self.field_in_trunk)))
        # The heads stay in float32: at a low temperature, bfloat16's rounding of Q would choose the action.
        duel = self.duel(judged.float())
        return duel[:, :1], duel[:, 1:], self.actor(hidden.float()) if self.actor else None

    def q(self, observation: Tensor, census: Tensor) -> Tensor:
        """Q of a network with no actor, (B, A)."""
        base, advantage, _ = self.heads(observation, census)
        return advantage + (base - advantage.mean(1, keepdim=True))

    def forward(self, inputs: Inputs) -> Estimates:
        if self.actor is None:
            q = self.q(inputs.observation, inputs.census)
            return boltzmann(q, inputs.allowed, self.temperature)
        base, advantage, logits = self.heads(inputs.observation, inputs.census)
        assert logits is not None
        log_policy, policy = masked_softmax(logits, inputs.allowed)
        return Estimates(log_policy, policy, base[:, 0], advantage)


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


def masked_softmax(logits: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """The policy's logarithm, and the policy."""
    log_policy = torch.where(allowed, logits, FORBIDDEN).log_softmax(1)
    return log_policy, (log_policy * LOG2_E).exp2()  # on the CPU, exp() is ten times slower where it underflows


def boltzmann(q: Tensor, allowed: Tensor, temperature: Tensor | float) -> Estimates:
    """The policy softmax(Q / temperature), and the mean-field value under it."""
    log_policy, policy = masked_softmax(q / temperature, allowed)
    return Estimates(log_policy, policy, (policy * q).sum(1), q)


def sample(policy: Tensor, random: torch.Generator) -> Tensor:
    """One action per row of `policy` (B, A). On the CPU random numbers are dear, and on a GPU short running sums."""
    if policy.is_cuda:
        return (policy / torch.empty_like(policy).exponential_(generator=random)).argmax(1)
    cumulative = policy.cumsum(1)
    draw = (1 - torch.rand(len(policy), 1, generator=random, device=policy.device)) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, draw)[:, 0].clamp_(max=policy.shape[1] - 1)
