"""Numba's compiler, with its cache wherever one can be written."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(function: Callable, **options: Any) -> Any:
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # no writable directory, as in a read-only container
        return njit(**options)(function)
