"""Numbers in `infos`, such as a flag of success, as figures of whole games."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfrl.envs.pettingzoo.spaces import MASK, is_mapping

LARGEST = 1e30  # sums of more would overflow a float32


class InfoNumbers:
    """A game's figure is the last value that each agent was given, as a mean over the agents that were given one."""

    def __init__(self, worlds: int) -> None:
        self._latest: list[dict[Hashable, dict]] = [defaultdict(dict) for _ in range(worlds)]
        self.figures: dict[str, NDArray] = {}  # (2, W): of each world's last game, the figure, and whether it had one

    def note(self, world: int, infos: Mapping) -> None:
        """Only copies, since this is done in every step. What is a number is settled when the game ends."""
        latest = self._latest[world]
        for key, info in infos.items():
            if not is_mapping(info):  # one value for the whole game
                latest[None][key] = info
            elif info:
                latest[key].update(info)

    def begin(self, world: int) -> None:
        self._latest[world].clear()
        for figure in self.figures.values():
            figure[:, world] = 0

    def end(self, world: int) -> None:
        by_name = defaultdict(list)
        for info in self._latest[world].values():
            for name, value in info.items():
                if name != MASK and _is_number(value):
                    by_name[str(name)].append(float(value))
        for name, values in by_name.items():
            self.figures.setdefault(name, np.zeros((2, len(self._latest))))[:, world] = fmean(values), 1


def _is_number(value: Any) -> bool:
    """NaN is none. A NumPy scalar is one, and so is an array or a tensor with no axes."""
    number = value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value
    return isinstance(number, int | float) and abs(number) < LARGEST
