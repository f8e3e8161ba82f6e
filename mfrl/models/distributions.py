"""Policies over actions, as functions of the tensors that a model gives. Shapes: B rows, A columns of the mask."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mfrl.core.jit import kernel, on_tensors
from mfrl.envs.observers import ActionLayout, Spec
from mfrl.models.noise import Random, exponential, uniform

LOG2_E = math.log2(math.e)
FORBIDDEN = -1e30  # a logit that gives probability zero, and whose products stay finite
NO_ENTROPY = -0.5 * math.log(2 * math.pi * math.e)  # the logarithm of the deviation of such a Gaussian
WIDENING_GAIN = 5  # so that one number keeps up with the many that move a mean
FIRST_DEVIATION, LOG_DEVIATIONS = 0.7, (-5, 3)  # where bounds lie at -1 and 1


def masked_softmax(logits: Tensor, action_mask: Tensor) -> tuple[Tensor, Tensor]:
    """The policy's logarithm, and the policy, along the last axis."""
    if on_tensors(logits):
        log_policy = logits.where(action_mask, FORBIDDEN).log_softmax(-1)
        return log_policy, log_policy.exp()
    # On the CPU, where() and casts of flags take four times as long, and exp() ten times where it underflows.
    log_policy = logits.add((~action_mask).view(torch.uint8), alpha=FORBIDDEN).log_softmax(-1)
    return log_policy, (log_policy * LOG2_E).exp2()


def sample(policy: Tensor, random: Random) -> Tensor:
    """One action per row of `policy` (B, A). On the CPU random numbers are dear, and on a GPU short running sums."""
    if policy.is_cuda:
        return (policy / exponential(random, policy.device, *policy.shape)).argmax(1)
    draws = uniform(random, policy.device, len(policy)).numpy()
    return torch.from_numpy(_first_past(np.ascontiguousarray(policy.numpy(force=True)), draws))


@kernel
def _first_past(policy: NDArray, draws: NDArray) -> NDArray:
    chosen, cumulative = np.empty(len(policy), np.int64), np.empty(policy.shape[1], np.float32)
    for row in range(len(policy)):
        total, below = 0.0, 0
        for action in range(len(cumulative)):
            total += policy[row, action]
            cumulative[action] = total
        mark = (np.float32(1) - draws[row]) * cumulative[-1]
        for action in range(len(cumulative) - 1):
            below += cumulative[action] < mark
        chosen[row] = below
    return chosen


class Categorical(nn.Module):
    """One of A actions. A choice is int64 (B,). `log_policy` and `policy` are (B, A)."""

    parts = 1

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.finite = self.recorded = actions  # the widths of `policy` and of `log_policy`

    def forward(self, logits: Tensor, action_mask: Tensor) -> tuple[Tensor, Tensor]:
        """`log_policy` and `policy`."""
        return masked_softmax(logits, action_mask)

    def sample(self, log_policy: Tensor, policy: Tensor, random: Random) -> Tensor:
        return sample(policy, random)

    def likeliest(self, log_policy: Tensor) -> Tensor:
        return log_policy.argmax(1)

    def blank(self, rows: int, device: torch.device) -> Tensor:
        return torch.zeros(rows, dtype=torch.int64, device=device)

    def columns(self, choice: Tensor) -> Tensor:
        """int64 (B, parts): where in `policy` each choice stands."""
        return choice[..., None]

    def log_probability(self, log_policy: Tensor, choice: Tensor) -> Tensor:
        """(B,), but for a constant."""
        return log_policy.gather(-1, choice[..., None])[..., 0]

    def entropy(self, log_policy: Tensor, policy: Tensor) -> Tensor:
        """(B,)."""
        return -(policy * log_policy).sum(-1)

    def divergence(self, log_policy: Tensor, policy: Tensor, old_log_policy: Tensor) -> Tensor:
        """(B,): KL(new, old)."""
        return (policy * (log_policy - old_log_policy)).sum(-1)


class Product(Categorical):
    """Finite parts and Gaussians, each drawn by itself. A choice is float32 (B, parts + reals).

    `policy` has the finite parts alone. In `log_policy` the means follow them, and then the deviations' logarithms.
    """

    def __init__(self, layout: ActionLayout) -> None:
        super().__init__(layout.parts * layout.options)
        self.parts, self.options, self.reals = layout
        self.recorded = self.finite + 2 * self.reals
        self.widening = nn.Parameter(torch.zeros(self.reals), bool(self.reals))

    def _split(self, log_policy: Tensor) -> list[Tensor]:
        return list(log_policy.split([self.finite, self.reals, self.reals], -1))

    def forward(self, logits: Tensor, action_mask: Tensor) -> tuple[Tensor, Tensor]:
        by_part = (each[..., : self.finite].unflatten(-1, (self.parts, self.options)) for each in (logits, action_mask))
        log_policy, policy = masked_softmax(*by_part)
        exists = action_mask[..., self.finite :]
        log_deviation = (math.log(FIRST_DEVIATION) + WIDENING_GAIN * self.widening).clamp(*LOG_DEVIATIONS)
        log_deviation = torch.where(exists, log_deviation, NO_ENTROPY)
        mean = logits[..., self.finite :] * exists
        return torch.cat([log_policy.flatten(-2), mean, log_deviation], -1), policy.flatten(-2)

    def sample(self, log_policy: Tensor, policy: Tensor, random: Random) -> Tensor:
        _, mean, log_deviation = self._split(log_policy)
        normal = torch.special.ndtri(uniform(random, mean.device, *mean.shape).clamp(1e-7, 1 - 1e-7))
        options = sample(policy.reshape(-1, self.options), random).view(len(mean), self.parts)
        return torch.cat([options, mean.addcmul(normal, log_deviation.exp())], 1)

    def likeliest(self, log_policy: Tensor) -> Tensor:
        finite, mean, _ = self._split(log_policy)
        return torch.cat([finite.unflatten(1, (self.parts, self.options)).argmax(2), mean], 1)

    def blank(self, rows: int, device: torch.device) -> Tensor:
        return torch.zeros(rows, self.parts + self.reals, device=device)

    def columns(self, choice: Tensor) -> Tensor:
        return choice[..., : self.parts].long() + self.options * torch.arange(self.parts, device=choice.device)

    def log_probability(self, log_policy: Tensor, choice: Tensor) -> Tensor:
        finite, mean, log_deviation = self._split(log_policy)
        gaussian = 0.5 * ((choice[..., self.parts :] - mean) / log_deviation.exp()).square() + log_deviation
        return finite.gather(-1, self.columns(choice)).sum(-1) - gaussian.sum(-1)

    def entropy(self, log_policy: Tensor, policy: Tensor) -> Tensor:
        finite, _, log_deviation = self._split(log_policy)
        return super().entropy(finite, policy) + (log_deviation - NO_ENTROPY).sum(-1)

    def divergence(self, log_policy: Tensor, policy: Tensor, old_log_policy: Tensor) -> Tensor:
        (finite, mean, log_deviation), (old_finite, old_mean, old_log) = map(self._split, (log_policy, old_log_policy))
        gain = log_deviation - old_log
        gaussian = 0.5 * ((2 * gain).exp() + ((mean - old_mean) / old_log.exp()).square() - 1) - gain
        return super().divergence(finite, policy, old_finite) + gaussian.sum(-1)


def distribution_for(spec: Spec) -> Categorical:
    return Product(spec.layout) if spec.layout else Categorical(spec.actions)
