"""What a dense layer computes. Shapes: B rows, K inputs, N outputs.

On the CPU, a small one skips the zeros in its input: four in five of a battle's features, and half of a ReLU's output.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mfrl.core.jit import on_tensors
from mfrl.core.products import NO_PART, Table, gradients
from mfrl.core.rows import concatenated

MOST_WEIGHTS = 2**16  # beyond this they leave the cache, and a library's blocked product is faster
MOST_THREADS, FEW_ROWS = 2, 1024  # so it is with many threads, given the rows to share out


class Affine:
    """`weight` is (N, K), as it stands now. Build another once it has changed."""

    def __init__(self, weight: Tensor, bias: Tensor, rectify: bool = False) -> None:
        device = weight.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        self.weight, self.bias, self.rectify, self.inputs = weight.to(dtype), bias.to(dtype), rectify, weight.shape[1]
        is_small = not on_tensors(weight) and dtype == torch.float32 and weight.numel() <= MOST_WEIGHTS
        self._table = Table(_array(weight).T, _array(bias)) if is_small and _is_plain(weight, bias) else None

    def __call__(self, *parts: Tensor) -> Tensor:
        """The `parts` of the input stand side by side."""
        if self._table and parts[0].dim() > 2:
            return self(*(part.flatten(0, -2) for part in parts)).unflatten(0, parts[0].shape[:-1])
        if not (self._table and self._suits(parts)):
            rows = concatenated(parts).to(self.weight.dtype)
            if self.rectify and rows.is_cuda and rows.dim() == 2 and not torch.is_grad_enabled():
                return torch._addmm_activation(self.bias, rows, self.weight.T)  # one kernel, which has no gradient
            out = nn.functional.linear(rows, self.weight, self.bias)
            return out.relu_() if self.rectify else out
        parts = parts if len(parts) <= 2 else (parts[0], concatenated(parts[1:]))
        if torch.is_grad_enabled():
            return _Product.apply(self._table, self.rectify, self.weight, self.bias, *parts)
        return torch.from_numpy(self._table.product(*_operands(parts), self.rectify))

    def _suits(self, parts: Sequence[Tensor]) -> bool:
        """The kernels check nothing."""
        rows, inputs = parts[0].shape[0], 0
        for part in parts:
            if part.dim() != 2 or part.shape[0] != rows or part.dtype not in (torch.float32, torch.int8):
                return False
            inputs += part.shape[1]
        is_quicker = rows <= FEW_ROWS or torch.get_num_threads() <= MOST_THREADS
        return inputs == self.inputs and is_quicker and _is_plain(*parts)


def _is_plain(*tensors: Tensor) -> bool:
    """Not inside a transform of `torch.func`, whose tensors have no memory for a kernel to read."""
    return all(torch.func.debug_unwrap(each) is each for each in tensors)


def _array(tensor: Tensor) -> NDArray:
    return np.ascontiguousarray((tensor.detach() if tensor.requires_grad else tensor).numpy())


def _operands(parts: Sequence[Tensor]) -> tuple[NDArray, NDArray]:
    return _array(parts[0]), _array(parts[1]) if len(parts) > 1 else NO_PART


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Table, rectify: bool, weight: Tensor, bias: Tensor, *parts: Tensor) -> Tensor:
        out = torch.from_numpy(table.product(*_operands(parts), rectify))
        context.save_for_backward(out if rectify else None, weight, *parts)
        return out

    @staticmethod
    def backward(context: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        gate, weight, *parts = context.saved_tensors
        ends = pairwise(accumulate((part.shape[1] for part in parts), initial=0))
        columns = [
            slice(*each) if wanted else None for each, wanted in zip(ends, context.needs_input_grad[4:], strict=True)
        ]
        if torch.is_grad_enabled():  # a loss that holds a gradient
            given = given if gate is None else given * (gate > 0)
            of_parts = (own and given @ weight[:, own] for own in columns)
            return None, None, given.T @ torch.cat(parts, 1).float(), given.sum(0), *of_parts
        sums, passed = gradients(*_operands(parts), _array(given), gate if gate is None else _array(gate), any(columns))
        of_parts = (own and torch.from_numpy(Table(_array(weight)[:, own]).product(passed)) for own in columns)
        return None, None, torch.from_numpy(sums[:-1].T), torch.from_numpy(sums[-1]), *of_parts
