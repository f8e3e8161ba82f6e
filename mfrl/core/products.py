"""Matrix products for the CPU that skip the zeros in their left side. They check no shapes, and take float32."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mfrl.core.jit import at, leaf, trailing_zeros
from mfrl.core.lanes import LANES, add_scaled, load, nonzero_bits, store, where_positive


def arrays(*parts: Tensor) -> tuple[NDArray, ...]:
    return tuple(np.ascontiguousarray(part.numpy(force=True)) for part in parts)


def aligned(rows: int, columns: int) -> NDArray:
    """Uninitialised, and widened to whole lanes. NumPy's own arrays straddle the lines of the cache."""
    return torch.empty(rows, -(-columns // LANES) * LANES, dtype=torch.float32, device="cpu").numpy()


def widened(matrix: NDArray) -> NDArray:
    wide = aligned(*matrix.shape)
    wide[:, : matrix.shape[1]], wide[:, matrix.shape[1] :] = matrix, 0
    return wide


def times(rows: NDArray, table: NDArray) -> NDArray:
    """`table` is `widened`, and so is the result. `rows` may go on past its length, with zeros."""
    out = aligned(len(rows), table.shape[1])
    product((rows,), table, np.zeros_like(table[:1]), False, out)
    return out


@leaf
def _nonzeros(part: NDArray, row: int, first: int) -> np.uint64:
    """A bit for each column of `row` from `first` on, as far as the lanes reach."""
    width = part.shape[1]
    if row * width + first + LANES <= part.size:
        return nonzero_bits(load(part, row * width + first)) & ~at(0) >> at(max(first + LANES - width, 0))
    mask = at(0)
    for bit in range(min(LANES, width - first)):
        mask |= at(part[row, first + bit] != 0) << at(bit)
    return mask


@leaf
def product(parts: tuple[NDArray, ...], table: NDArray, bias: NDArray, rectify: bool, out: NDArray) -> None:
    """`table` is (K, N), and its rows go with the columns of `parts`, one after another."""
    width = out.shape[1]
    for row in range(len(out)):
        for lane in range(0, width, LANES):
            total, start = load(bias, lane), lane
            for part in parts:
                for first in range(0, part.shape[1], LANES):
                    mask = _nonzeros(part, row, first)
                    while mask:
                        column = first + np.int64(trailing_zeros(mask))
                        total = add_scaled(total, part[at(row), at(column)], load(table, start + column * width))
                        mask &= mask - at(1)
                start += part.shape[1] * width
            store(out, row * width + lane, where_positive(total, total) if rectify else total)


@leaf
def gradients(parts: tuple[NDArray, ...], gate: NDArray, given: NDArray, sums: NDArray, passed: NDArray) -> None:
    """Adds the weights' to `sums` (K + 1, N), whose last row is the bias's. `passed` may get what the ReLU lets by."""
    width = sums.shape[1]
    for row in range(len(gate)):
        for lane in range(0, width, LANES):
            gradient = where_positive(load(gate, row * width + lane), load(given, row * width + lane))
            if len(passed):
                store(passed, row * width + lane, gradient)
            start = lane
            for part in parts:
                for first in range(0, part.shape[1], LANES):
                    mask = _nonzeros(part, row, first)
                    while mask:
                        column = first + np.int64(trailing_zeros(mask))
                        place = start + column * width
                        store(sums, place, add_scaled(load(sums, place), part[at(row), at(column)], gradient))
                        mask &= mask - at(1)
                start += part.shape[1] * width
            store(sums, start, add_scaled(load(sums, start), np.float32(1), gradient))
