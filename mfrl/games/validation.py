"""Checks on a game's definition and on what its functions return."""

import math
from numbers import Integral, Real

import torch
from torch import Tensor

from mfrl.core.errors import InputError

ROW_SUM_TOLERANCE = 1e-5  # admits probabilities computed in float32


def check_objective(gamma: float, lam: float) -> None:
    if not (isinstance(gamma, Real) and 0 <= gamma < 1):
        raise InputError(f"the discount gamma={gamma!r} should be in [0, 1)")
    if not (isinstance(lam, Real) and 0 < lam < math.inf):
        raise InputError(f"the entropy weight lam={lam!r} should be positive and finite")


def check_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not (isinstance(count, Integral) and count >= 1):
            raise InputError(f"{name}={count!r}: it should be a whole number, at least 1")


def finite_tensor(values: object, shape: tuple[int, ...], dtype: torch.dtype, name: str) -> Tensor:
    """Return `values` as a tensor, if they have `shape` and are all finite."""
    try:
        tensor = torch.as_tensor(values, dtype=dtype).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} should be an array of numbers: {error}") from None
    if tensor.shape != shape:
        raise InputError(f"{name} should have shape {shape}, not {tuple(tensor.shape)}")
    # The sum is the quick test; it can also overflow, so look again before refusing.
    if not math.isfinite(tensor.sum()) and not tensor.isfinite().all():
        raise InputError(f"{name} is not finite at index {_first(~tensor.isfinite())}")
    return tensor


def stochastic_tensor(values: object, states: int, actions: int) -> Tensor:
    """Return `values` as transitions (states, actions, states) whose rows sum to 1 in float64."""
    transitions = finite_tensor(values, (states, actions, states), torch.float64, "the transition table")
    if transitions.min() < 0:
        state, action, arrival = _first(transitions < 0)
        raise InputError(f"the transition from state {state} by action {action} to state {arrival} is negative")
    sums = transitions.sum(-1)
    wrong = (sums - 1).abs() > ROW_SUM_TOLERANCE
    if wrong.any():
        state, action = _first(wrong)
        raise InputError(f"transitions from state {state} by action {action} sum to {sums[state, action]:.6g}, not 1")
    return (transitions / sums[..., None]).contiguous()


def _first(mask: Tensor) -> list[int]:
    return mask.nonzero()[0].tolist()
