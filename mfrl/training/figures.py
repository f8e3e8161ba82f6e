"""Running means for the dashboard, kept on the device until they are read."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from torch import Tensor

Amount = Tensor | float


class Means:
    def __init__(self) -> None:
        self._totals: dict[str, Amount] = defaultdict(float)
        self._counts: dict[str, Amount] = defaultdict(float)

    def add(self, figures: Mapping[str, tuple[Amount, Amount]]) -> None:
        """Each figure is a total, and the count that it is over."""
        for name, (total, count) in figures.items():
            self._totals[name] += total
            self._counts[name] += count

    @property
    def complete(self) -> bool:
        """Every figure has been counted at least once."""
        return all(self._counts.values())

    def drain(self) -> dict[str, float]:
        means = {name: float(self._totals[name] / count) for name, count in self._counts.items() if count}
        self._totals.clear()
        self._counts.clear()
        return means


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
