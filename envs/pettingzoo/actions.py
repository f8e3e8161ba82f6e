"""An action space, however it is nested, as finite parts and real numbers."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mfrl.core.errors import InputError

MOST_OPTIONS = 2**16  # the parts of an action, times the options of its widest
Masks = list[NDArray | None]  # bool, one for each finite part. None allows all


class Node:
    """A space or a piece of one. Bounded reals are scaled to lie between -1 and 1."""

    sizes: Sequence[int] = ()  # of its finite parts
    limits: Sequence[float] = ()  # of its reals: 1, or infinity

    def build(self, digits: Iterator[int], reals: Iterator[float]) -> Any:
        """A new action each time, since an environment may change it in place."""
        raise NotImplementedError

    def split(self, action: Any) -> tuple[list[int], list[float]]:
        raise NotImplementedError

    def masks(self, given: Any) -> Masks:
        """`given` is nested as Gymnasium's `sample` takes it, or is the parts' masks end to end."""
        if given is None or not self.sizes:
            return [None] * len(self.sizes)
        flat = np.concatenate(list(_arrays_in(given)))
        if len(flat) != sum(self.sizes):
            raise ValueError(f"its action mask has {len(flat)} entries, not {sum(self.sizes)}")
        return list(np.split(flat != 0, np.cumsum(self.sizes)[:-1])) if len(self.sizes) > 1 else [flat != 0]


def _arrays_in(nested: Any) -> Iterator[NDArray]:
    if isinstance(nested, tuple | list) and not np.isscalar(nested[0]):
        for each in nested:
            yield from _arrays_in(each)
    else:
        yield np.ravel(nested)


class Single(Node):
    def __init__(self, space: spaces.Discrete) -> None:
        self.sizes, self.start = [int(space.n)], int(space.start)

    def build(self, digits: Iterator[int], reals: Iterator[float]) -> int:
        return self.start + next(digits)

    def split(self, action: Any) -> tuple[list[int], list[float]]:
        return [int(action) - self.start], []


class Wholes(Node):
    def __init__(self, space: Any, low: Any, high: Any) -> None:
        self.space, self.low = space, np.broadcast_to(low, space.shape).astype(np.int64)
        highs = np.broadcast_to(high, space.shape).ravel().tolist()
        self.sizes = [top - bottom + 1 for top, bottom in zip(highs, self.low.ravel().tolist(), strict=True)]

    def build(self, digits: Iterator[int], reals: Iterator[float]) -> NDArray:
        return np.array(self.low + np.reshape([*islice(digits, len(self.sizes))], self.low.shape), self.space.dtype)

    def split(self, action: Any) -> tuple[list[int], list[float]]:
        return (np.asarray(action, np.int64) - self.low).ravel().tolist(), []


class Bits(Wholes):
    def masks(self, given: Any) -> Masks:
        if given is None or sum(map(len, _arrays_in(given))) != len(self.sizes):
            return super().masks(given)
        return [np.array([bit != 1, bit != 0]) for bit in np.ravel(given)]  # Gymnasium's: 0 or 1 fixes it, 2 frees it


class Reals(Node):
    def __init__(self, space: spaces.Box) -> None:
        self.space, self.low, self.high = space, space.low.ravel(), space.high.ravel()
        # Some write the largest float where they mean no bound.
        low, high = self.low.astype(float), self.high.astype(float)
        below, above = np.abs(low) < 1e15, np.abs(high) < 1e15
        low, high, bounded = np.where(below, low, 0), np.where(above, high, 0), below & above
        self.centre = np.where(bounded, (low + high) / 2, low + high + below - above)
        self.radius = np.where(bounded & (high > low), (high - low) / 2, 1)
        self.limits = np.where(bounded, 1, np.inf).tolist()

    def build(self, digits: Iterator[int], reals: Iterator[float]) -> NDArray:
        action = self.centre + self.radius * np.fromiter(reals, float, len(self.limits))
        return np.minimum(np.maximum(action, self.low), self.high).astype(self.space.dtype).reshape(self.space.shape)

    def split(self, action: Any) -> tuple[list[int], list[float]]:
        return [], ((np.ravel(action) - self.centre) / self.radius).tolist()


class Nest(Node):
    """A Dict, which has `keys`, or a Tuple."""

    def __init__(self, nodes: list[Node], keys: list[str] | None = None) -> None:
        self.nodes, self.keys = nodes, keys
        self.sizes = [size for node in nodes for size in node.sizes]
        self.limits = [limit for node in nodes for limit in node.limits]

    def build(self, digits: Iterator[int], reals: Iterator[float]) -> Any:
        built = tuple(node.build(digits, reals) for node in self.nodes)
        return built if self.keys is None else dict(zip(self.keys, built, strict=True))

    def split(self, action: Any) -> tuple[list[int], list[float]]:
        pieces = [node.split(action[self.keys[index] if self.keys else index]) for index, node in enumerate(self.nodes)]
        return [digit for digits, _ in pieces for digit in digits], [real for _, reals in pieces for real in reals]

    def masks(self, given: Any) -> Masks:
        if isinstance(given, Mapping) and self.keys:
            if unknown := given.keys() - set(self.keys):
                raise ValueError(f"its action mask has {unknown.pop()!r}, which its action lacks")
            given = [given.get(key) for key in self.keys]
        if isinstance(given, tuple | list) and len(given) == len(self.nodes) and not all(map(np.isscalar, given)):
            return [mask for node, own in zip(self.nodes, given, strict=True) for mask in node.masks(own)]
        return super().masks(given)


class Either(Nest):
    """A OneOf: the first part says which of the others counts."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__([Single(spaces.Discrete(len(nodes))), *nodes])

    def build(self, digits: Iterator[int], reals: Iterator[float]) -> Any:
        which, *built = super().build(digits, reals)
        return np.int64(which), built[which]

    def split(self, action: Any) -> tuple[list[int], list[float]]:
        filled = list(super().build(iter([0] * len(self.sizes)), iter([0.0] * len(self.limits))))
        filled[0], filled[1 + action[0]] = action
        return super().split(filled)

    def masks(self, given: Any) -> Masks:
        return super().masks((None, *given) if isinstance(given, tuple | list) else given)


def _node(space: spaces.Space, agent: Hashable) -> Node:
    if isinstance(space, spaces.Discrete):
        return Single(space)
    if isinstance(space, spaces.MultiDiscrete):
        return Wholes(space, space.start, space.start + (space.nvec - 1))
    if isinstance(space, spaces.MultiBinary):
        return Bits(space, 0, 1)
    if isinstance(space, spaces.Box):
        return Reals(space) if np.issubdtype(space.dtype, np.floating) else Wholes(space, space.low, space.high)
    if isinstance(space, spaces.Dict):
        return Nest([_node(each, agent) for each in space.values()], list(space.keys()))
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        return (Nest if isinstance(space, spaces.Tuple) else Either)([_node(each, agent) for each in space.spaces])
    raise InputError(f"{agent} acts in a {type(space).__name__}, but only actions of a fixed size are supported")


class ActionSpace:
    """If its finite parts have at most `most_joint` combinations, they are chosen as one, the last varying fastest."""

    def __init__(self, space: spaces.Space, agent: Hashable, most_joint: int) -> None:
        self.space, self._root = space, _node(space, agent)
        sizes, self.limits = list(self._root.sizes), list(self._root.limits)
        self._joint = len(sizes) > 1 and prod(sizes) <= most_joint
        self.sizes = [prod(sizes)] if self._joint or not (sizes or self.limits) else sizes
        if len(self.sizes) * max(self.sizes, default=0) > MOST_OPTIONS:
            raise InputError(
                f"{agent} has an action of {len(self.sizes):,} x {max(self.sizes):,} options, "
                f"but at most {MOST_OPTIONS:,} are supported"
            )
        self._digits = list(np.ndindex(*sizes)) if self._joint else []

    def build(self, chosen: Sequence[int], reals: Sequence[float] = ()) -> Any:
        """`chosen` has an option for each of `sizes`. Both may go on past what this space needs."""
        return self._root.build(iter(self._digits[chosen[0]] if self._joint else chosen), iter(reals))

    def split(self, action: Any) -> tuple[list[int], list[float]]:
        digits, reals = self._root.split(action)
        return [self._digits.index(tuple(digits))] if self._joint else digits, reals

    def masks(self, given: Any) -> list[NDArray]:
        """One for each of `sizes`. A mask that allows nothing marks an agent that is done, and is ignored."""
        pairs = zip(self._root.masks(given), self._root.sizes, strict=True)
        masks = [mask if mask is not None and mask.any() else np.ones(size, bool) for mask, size in pairs]
        if not self._joint:
            return masks
        joint = masks[0]
        for mask in masks[1:]:
            joint = (joint[:, None] & mask).ravel()
        return [joint]
