"""A dense layer and its ReLU for the CPU, which skip the zeros in their input. Shapes: B rows, K inputs, N outputs.

Four in five of a battle's features are zero, and half or more of what a ReLU passes on.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mfrl.core.lanes import LANES
from mfrl.core.products import aligned, arrays, gradients, product, times, widened
from mfrl.models.mean_fields import joined

MOST_WEIGHTS = 2**16  # beyond this they leave the cache, and a library's blocked product is faster
MOST_THREADS, FEW_ROWS = 2, 1024  # so it is with many threads, given the rows to share out
_tables: ContextVar[dict[nn.Linear, tuple[NDArray, NDArray]] | None] = ContextVar("tables", default=None)


@contextmanager
def unchanged_weights() -> Iterator[None]:
    """Within this, each layer's weights are laid out for the kernel only once."""
    token = _tables.set({})
    try:
        yield
    finally:
        _tables.reset(token)


def rectified(layer: nn.Linear, parts: Sequence[Tensor]) -> Tensor:
    """relu(layer(cat(parts, -1)))."""
    if not _suits(layer, parts):
        return layer(joined(list(parts), -1)).relu_()
    if torch.is_grad_enabled():
        return _Rectified.apply(layer, layer.weight, layer.bias, *parts)
    return _forward(layer, parts)


def _suits(layer: nn.Linear, parts: Sequence[Tensor]) -> bool:
    first = parts[0]
    return (
        not (first.is_cuda or torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))
        and layer.in_features * layer.out_features <= MOST_WEIGHTS
        and all(part.dtype == torch.float32 and part.dim() == 2 and part.shape[0] == first.shape[0] for part in parts)
        and sum(part.shape[1] for part in parts) == layer.in_features  # the kernels check nothing
        and (first.shape[0] <= FEW_ROWS or torch.get_num_threads() <= MOST_THREADS)
    )


def _forward(layer: nn.Linear, parts: Sequence[Tensor]) -> Tensor:
    kept = _tables.get()
    kept = {} if kept is None else kept
    if layer not in kept:
        kept[layer] = widened(layer.weight.numpy(force=True).T), widened(layer.bias.numpy(force=True)[None])
    out = aligned(parts[0].shape[0], layer.out_features)
    product(arrays(*parts), *kept[layer], True, out)
    return torch.from_numpy(np.ascontiguousarray(out[:, : layer.out_features]))


class _Rectified(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: nn.Linear, weight: Tensor, bias: Tensor, *parts: Tensor) -> Tensor:
        out = _forward(layer, parts)
        context.save_for_backward(out, weight, *parts)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        out, weight, *parts = context.saved_tensors
        blocks, (outputs, inputs) = weight.split([part.shape[1] for part in parts], 1), weight.shape
        if torch.is_grad_enabled():  # a loss that holds a gradient
            passed = gradient * (out > 0)
            return None, passed.T @ torch.cat(parts, 1), passed.sum(0), *(passed @ block for block in blocks)
        gate, given = (widened(each) if outputs % LANES else each for each in arrays(out, gradient))
        wanted = context.needs_input_grad[3:]
        sums, passed_on = aligned(inputs + 1, outputs), aligned(len(gate) * any(wanted), outputs)
        sums.fill(0)
        gradients(arrays(*parts), gate, given, sums, passed_on)
        of_parts = [
            torch.from_numpy(times(passed_on, widened(block.numpy(force=True)))[:, : block.shape[1]]) if want else None
            for block, want in zip(blocks, wanted, strict=True)
        ]
        of_layer = torch.from_numpy(sums[:, :outputs])
        return None, of_layer[:-1].T, of_layer[-1], *of_parts
