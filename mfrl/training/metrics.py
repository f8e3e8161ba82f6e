"""Running means for the dashboard, kept on the device until they are read."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.envs.worlds import Metrics, Worlds

Amount = Tensor | float


class Means:
    """Totals that only grow. Those from a GPU stay there, in tensors that a graph can add to."""

    def __init__(self) -> None:
        self.sums: dict[str, list[Amount]] = {}

    def add(self, metrics: Mapping[str, tuple[Amount, Amount]]) -> None:
        """Each metric is a total, and the count that it is over."""
        for name, pair in metrics.items():
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise InputError(f"the environment's metric {name!r} should be a pair: a total, and its count")
            total, count = pair
            if isinstance(total, Tensor) and total.is_cuda:
                if name not in self.sums:
                    self.sums[name] = list(total.new_zeros(2, dtype=torch.float64))
            else:
                total, count = float(total), float(count)
            sums = self.sums.setdefault(name, [0.0, 0.0])
            sums[0] += total
            sums[1] += count

    def clear(self) -> None:
        for pair in self.sums.values():
            pair[:] = [amount.zero_() if isinstance(amount, Tensor) else 0.0 for amount in pair]

    def tensors(self) -> list[Tensor]:
        return [amount for pair in self.sums.values() for amount in pair if isinstance(amount, Tensor)]

    @property
    def complete(self) -> bool:
        """Every metric has been counted at least once."""
        return all(count for _, count in self.sums.values())

    def read(self) -> dict[str, tuple[float, float]]:
        return {name: (float(total), float(count)) for name, (total, count) in self.sums.items()}


class Window:
    """Reads `means` over the time since it last did."""

    def __init__(self, means: Means, from_start: bool = False) -> None:
        self.means, self._before = means, {} if from_start else means.read()

    def read(self) -> dict[str, float]:
        before, self._before = self._before, self.means.read()
        gains = {name: np.subtract(pair, before.get(name, 0)).tolist() for name, pair in self._before.items()}
        return {name: total / count for name, (total, count) in gains.items() if count}


class GamesInPlay:
    """Keeps each game's totals until it ends, so that a mean is over the games that finished."""

    def __init__(self, worlds: Worlds) -> None:
        self.took_part = torch.zeros_like(worlds.alive)
        self.reward = torch.zeros_like(worlds.finished, dtype=torch.float32)
        self.length = torch.zeros_like(worlds.finished, dtype=torch.int64)

    def count(self, acted: Tensor, reward: Tensor, finished: Tensor) -> Metrics:
        """After a step. `acted` and `reward` are (W, N), and `finished` is (W,)."""
        agents, rewards = acted.sum(1), reward.sum(1)
        played = agents > 0
        ended = finished & played
        self.took_part |= acted
        self.reward += rewards
        self.length += played
        metrics: Metrics = {"play/reward_per_step": (rewards.sum(), agents.sum())}
        if ended.is_cuda or ended.any():  # on a GPU, asking would cost more than doing
            metrics["play/return"] = (self.reward * ended).sum(), (self.took_part & ended[:, None]).sum()
            metrics["play/game_length"] = (self.length * ended).sum(), ended.sum()
            self.took_part &= ~ended[:, None]
            self.reward *= ~ended
            self.length *= ~ended
        return metrics

    def state(self) -> dict[str, Tensor]:
        return {"took_part": self.took_part, "reward": self.reward, "length": self.length}


class Stopwatch:
    """Seconds by phase. On a GPU they are the host's, so work shows up where the host next waits for it."""

    def __init__(self) -> None:
        self.totals: dict[str, float] = defaultdict(float)
        self._drained: dict[str, float] = {}

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.totals[phase] += time.perf_counter() - start

    def drain(self) -> dict[str, float]:
        """Each phase's share of the time since the last call."""
        fresh = {phase: seconds - self._drained.get(phase, 0) for phase, seconds in self.totals.items()}
        self._drained = dict(self.totals)
        return {f"time/{phase}": seconds / (sum(fresh.values()) or 1) for phase, seconds in fresh.items()}
