"""Mirror steps that choose their own size.

An explicit step, with Q from the old policy, must be short or the population swings. An implicit step, with Q from the
new policy, is stable at any length: this is the proximal point method. From an `anchor`, its end solves

    residual = advantage - (log policy - anchor) / reach = 0.

Short explicit steps approach that end, and Anderson acceleration combines the last few to cancel their residuals.
Once it is near, the anchor moves there and the reach grows. If it is not found in time, the reach shrinks.
"""

import math

import numpy as np
import torch
from torch import Tensor

from mfrl.models.mirror import mirror_step

MEMORY = 8  # past steps, or fewer if they would take more than HISTORY_BYTES
HISTORY_BYTES = 4e8
FIRST_STEP = 0.5  # its typical change of a log probability
LONGEST_STEP = 1.0  # the same, for any step
FIRST_REACH = 10.0  # in explicit steps
LONGEST_REACH = 1e6
GROWTH = 4.0
NEAR = 0.5  # the end is near when the residual is this share of the advantage
PATIENCE = 10
RIDGE = 1e-4
EVERYWHERE = 0.1  # the weight that is spread evenly over the states, so that empty ones are solved too
CHUNK = 2**15


class AdaptiveSteps:
    def __init__(self, lam: float) -> None:
        self.lam, self.taken, self.waited = lam, 0, 0
        self.rate = self.reach = math.nan  # the lengths of an explicit and of the implicit step

    def __call__(self, log_policy: Tensor, policy: Tensor, q: Tensor, population: Tensor) -> Tensor:
        """The next log policy. `population` (..., states) is the policy's own; the rest are (..., states, actions)."""
        advantage = _centred(q.sub(log_policy, alpha=self.lam) if self.lam else q, policy)
        self._record(log_policy, advantage, policy)
        weights = (population + EVERYWHERE / population.shape[-1]).unsqueeze(-1) * policy
        products = _products(self._rows, weights.view(-1)) / (population.numel() / population.shape[-1])
        self._adapt(products, log_policy)
        step = self._combine(products).view_as(log_policy)
        self.taken += 1
        return mirror_step(log_policy, step, alpha=1, lam=0, eta=0)

    def _record(self, log_policy: Tensor, advantage: Tensor, policy: Tensor) -> None:
        """The rows: the advantage, the way from the anchor, and each past step's changes of log policy and advantage."""
        if self.taken == 0:
            self._memory = int(min(MEMORY, max(2, HISTORY_BYTES / (8 * policy.numel()) - 1)))
            # Every row is a difference, so float32 is enough.
            self._tables = policy.new_zeros(2 + 2 * self._memory, *policy.shape, dtype=torch.float32)
            self._rows, self._anchor = self._tables.flatten(1), log_policy
        else:
            row = self._newest = 2 + 2 * ((self.taken - 1) % self._memory)
            torch.sub(log_policy, self._last[0], out=self._tables[row])
            torch.sub(advantage, self._last[1], out=self._tables[row + 1])
            self._tables[1] = _centred(log_policy - self._anchor, policy)
        self._tables[0] = advantage
        self._last: tuple[Tensor, Tensor] = log_policy, advantage

    def _adapt(self, products: np.ndarray, log_policy: Tensor) -> None:
        """Set the rate and the reach, and move the anchor. `products` are the rows' weighted inner products."""
        (advantage, both), (_, travelled) = products[:2, :2].tolist()
        if self.taken == 0:
            self.rate = FIRST_STEP / math.sqrt(advantage) if advantage > 0 else 1.0
            self.reach = FIRST_REACH * self.rate
            return
        (moved, together), (_, changed) = products[self._newest :, self._newest :][:2, :2].tolist()
        response = changed + 2 * self.lam * together + self.lam**2 * moved  # of Q alone, without the entropy
        # No longer than the inverse of Q's slope along the last step.
        stable = math.sqrt(moved / response) if moved > 0 and response > 0 else math.inf
        self.rate = min(2 * self.rate, stable, 10 * self.reach, 1e30)
        self.waited += 1
        if advantage - 2 * both / self.reach + travelled / self.reach**2 <= NEAR**2 * advantage:
            self.reach *= GROWTH if self.waited <= PATIENCE / 2 else 1
            self._anchor, self.waited = log_policy, 0
        elif self.waited > PATIENCE:
            self.reach, self.waited = self.reach / GROWTH, 0
        self.reach = min(max(self.reach, self.rate / 10), LONGEST_REACH * self.rate)

    def _combine(self, products: np.ndarray) -> Tensor:
        """The step, as a sum of the rows."""
        pull = 1 / self.reach
        length = 1 / (1 / self.rate + pull + self.lam)
        residual = np.zeros(len(products))
        residual[:2] = 1, 0 if self._anchor is self._last[0] else -pull
        step = length * residual
        if known := min(self.taken, self._memory):
            moves, changes = slice(2, 2 + 2 * known, 2), slice(3, 3 + 2 * known, 2)
            across = products[changes] - pull * products[moves]  # each past change of the residual, with every row
            system = across[:, changes] - pull * across[:, moves]
            system.flat[:: known + 1] = system.diagonal() * (1 + RIDGE) + 1e-300
            shares = np.linalg.solve(system, -(across @ residual))
            step[moves], step[changes] = (1 - length * pull) * shares, length * shares
        step /= max(1, math.sqrt(abs(step @ products @ step)) / LONGEST_STEP)
        return torch.from_numpy(step).to(self._rows) @ self._rows


def _centred(values: Tensor, policy: Tensor) -> Tensor:
    return values - (policy * values).sum(-1, keepdim=True)


def _products(rows: Tensor, weights: Tensor) -> np.ndarray:
    """The weighted inner products of `rows` (count, n), in float64. Chunks keep the copies small."""
    chunk = CHUNK if rows.is_cpu else 32 * CHUNK
    if len(weights) <= chunk:
        rows = rows.double()
        return ((rows * weights) @ rows.T).cpu().numpy()
    parts = zip(rows.split(chunk, dim=1), weights.split(chunk), strict=True)
    return np.sum([_products(*part) for part in parts], axis=0)
