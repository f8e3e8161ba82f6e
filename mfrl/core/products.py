"""Matrix products for the CPU that skip the zeros in their left side. Shapes: B rows, K inputs, N outputs.

A left side is one or two contiguous parts, side by side, in int8 or float32. Nothing here checks a shape.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mfrl.core.jit import at, inlined, leaf, trailing_zeros
from mfrl.core.lanes import STEP, WORD, add, load, nonzero_bits, scaled, store, where_positive

Span = tuple[int, ...]
NO_PART = np.empty((0, 0), np.float32)


def _aligned(count: int) -> NDArray:
    """NumPy's own arrays straddle the lines of the cache."""
    return torch.empty(count, dtype=torch.float32, device="cpu").numpy()


class Table:
    """A right side (K, N) and its bias (N,), laid out in whole vectors."""

    def __init__(self, matrix: NDArray, bias: NDArray | float = 0) -> None:
        inputs, self.outputs = matrix.shape
        self.span = _span(self.outputs)
        self.rows = _blank_table(inputs, self.outputs, self.span)
        self.rows[:-1, : self.outputs], self.rows[-1, : self.outputs] = matrix, bias

    def product(self, first: NDArray, second: NDArray = NO_PART, rectify: bool = False) -> NDArray:
        """float32 (B, N)."""
        out = _with_slack(len(first), self.outputs)
        _product(first, second, self.rows, self.span, rectify, out)
        return out


def gradients(
    first: NDArray, second: NDArray, given: NDArray, gate: NDArray | None, passes_on: bool
) -> tuple[NDArray, NDArray]:
    """From the gradient that a product is `given` (B, N), that of its table, (K + 1, N) with the bias last.

    A rectified product is its own `gate`. With `passes_on`, the second result is what the gate lets by.
    """
    rows, outputs = given.shape
    span = _span(outputs)
    sums = _blank_table(first.shape[1] + second.shape[1], outputs, span)
    if sums.shape[1] > outputs:  # the last vectors are read past the end
        given, unpadded = _with_slack(rows, outputs), given
        given[:] = unpadded
    passed = _with_slack(rows, outputs) if passes_on and gate is not None else NO_PART
    _gradients(first, second, given, NO_PART if gate is None else gate, span, sums, passed)
    return sums[:, :outputs], given if gate is None else passed


def _span(outputs: int) -> Span:
    return (0,) * (2 if outputs <= 2 * STEP else 4 if -outputs % (8 * STEP) >= 4 * STEP else 8)


def _blank_table(inputs: int, outputs: int, span: Span) -> NDArray:
    table = _aligned((inputs + 1) * (outputs + -outputs % (STEP * len(span)))).reshape(inputs + 1, -1)
    table.fill(0)
    return table


def _with_slack(rows: int, columns: int) -> NDArray:
    """Kernels store whole vectors. Each row's last one runs into the next row, and the last row's into the slack."""
    return _aligned(rows * columns + 8 * STEP)[: rows * columns].reshape(rows, columns)


@leaf
def _nonzeros(part: NDArray, row: int, first: int) -> np.uint64:
    """A bit for each column of `row` from `first` on, as far as a word reaches."""
    width = part.shape[1]
    if row * width + first + WORD <= part.size:
        return nonzero_bits(part, row * width + first) & ~at(0) >> at(max(first + WORD - width, 0))
    mask = at(0)
    for bit in range(min(WORD, width - first)):
        mask |= at(part[row, first + bit] != 0) << at(bit)
    return mask


@inlined
def _plus_row(total: Any, part: NDArray, row: int, table: NDArray, start: int, span: Span) -> Any:
    for first in range(0, part.shape[1], WORD):
        mask = _nonzeros(part, row, first)
        while mask:
            column = first + np.int64(trailing_zeros(mask))
            total = add(total, scaled(part[at(row), at(column)], load(table, start + column * table.shape[1], span)))
            mask &= mask - at(1)
    return total


@leaf
def _product(first: NDArray, second: NDArray, table: NDArray, span: Span, rectify: bool, out: NDArray) -> None:
    width = table.shape[1]
    for row in range(len(out)):
        for lane in range(0, width, STEP * len(span)):
            total = _plus_row(load(table, table.size - width + lane, span), first, row, table, lane, span)
            total = _plus_row(total, second, row, table, first.shape[1] * width + lane, span)
            store(out, row * out.shape[1] + lane, where_positive(total, total) if rectify else total)


@inlined
def _add_outer(sums: NDArray, start: int, part: NDArray, row: int, gradient: Any, span: Span) -> None:
    for first in range(0, part.shape[1], WORD):
        mask = _nonzeros(part, row, first)
        while mask:
            column = first + np.int64(trailing_zeros(mask))
            place = start + column * sums.shape[1]
            store(sums, place, add(load(sums, place, span), scaled(part[at(row), at(column)], gradient)))
            mask &= mask - at(1)


@leaf
def _gradients(
    first: NDArray, second: NDArray, given: NDArray, gate: NDArray, span: Span, sums: NDArray, passed: NDArray
) -> None:
    width = sums.shape[1]
    for row in range(len(given)):
        for lane in range(0, width, STEP * len(span)):
            place, bias = row * given.shape[1] + lane, sums.size - width + lane
            gradient = load(given, place, span)
            if len(gate):
                gradient = where_positive(load(gate, place, span), gradient)
            if len(passed):
                store(passed, place, gradient)
            _add_outer(sums, lane, first, row, gradient, span)
            _add_outer(sums, first.shape[1] * width + lane, second, row, gradient, span)
            store(sums, bias, add(load(sums, bias, span), gradient))
