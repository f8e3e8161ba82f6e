"""Running means for the dashboard, kept on the device until they are read."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.envs.worlds import Metrics, Worlds

Amount = Tensor | float


class Means:
    def __init__(self) -> None:
        self._totals: dict[str, Amount] = defaultdict(float)
        self._counts: dict[str, Amount] = defaultdict(float)

    def add(self, metrics: Mapping[str, tuple[Amount, Amount]]) -> None:
        """Each metric is a total, and the count that it is over."""
        for name, pair in metrics.items():
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise InputError(f"the environment's metric {name!r} should be a pair: a total, and its count")
            self._totals[name] += pair[0]
            self._counts[name] += pair[1]

    @property
    def complete(self) -> bool:
        """Every metric has been counted at least once."""
        return all(self._counts.values())

    def drain(self) -> dict[str, float]:
        means = {name: float(self._totals[name] / count) for name, count in self._counts.items() if count}
        self._totals.clear()
        self._counts.clear()
        return means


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
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[phase] += time.perf_counter() - start

    def drain(self) -> dict[str, float]:
        """Each phase's share of the time since the last call."""
        total = sum(self._seconds.values()) or 1
        shares = {f"time/{phase}": seconds / total for phase, seconds in self._seconds.items()}
        self._seconds.update(dict.fromkeys(self._seconds, 0.0))
        return shares
