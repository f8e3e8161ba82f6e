"""Checks on what users give us, and the one error that they raise."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import psutil
import torch
from pydantic import BaseModel, ConfigDict, ValidationError


class InputError(ValueError):
    """Something that the user can put right. The message is one line and names the cause."""


class Settings(BaseModel):
    """Typed, immutable settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


Model = TypeVar("Model", bound=BaseModel)


def parse(model: type[Model], values: Mapping[str, Any], prefix: str = "") -> Model:
    """Build `model` from `values`, or name the first key at fault. `prefix` is the keys' group, as in "env."."""
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        key = prefix + ".".join(_keys(values, error["loc"]))
        if error["type"] == "extra_forbidden":
            known = f"; the keys are {', '.join(model.model_fields)}" if len(error["loc"]) == 1 else ""
            raise InputError(f"unknown key {key}{known}") from None
        if error["type"] == "value_error":
            raise InputError(str(error["ctx"]["error"])) from None
        if error["type"] == "missing":
            raise InputError(f"{key} is missing") from None
        raise InputError(f"{key}={error['input']!r}: {error['msg'].replace('Input should', 'it should')}") from None


def _keys(values: Any, location: tuple[int | str, ...]) -> Iterator[str]:
    """The user's keys along `location`, without the names that pydantic gives to a union's members."""
    for depth, part in enumerate(location, 1):
        if isinstance(values, Mapping) and (part in values or depth == len(location)):
            values = values.get(part)
            yield str(part)


def choose_device(name: str | torch.device) -> torch.device:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into a device that exists."""
    kind, _, index = str(name).partition(":")
    if kind not in ("auto", "cpu", "cuda") or (index and not (kind == "cuda" and index.isdigit())):
        raise InputError(f"device={name}: it should be auto, cpu, cuda or cuda:N")
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name}, but PyTorch finds {torch.cuda.device_count() or 'no'} GPU; use device=cpu")
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def require_memory(needed: int, device: torch.device, purpose: str) -> None:
    """Refuse at once if `needed` bytes are not free on `device`."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
    else:
        free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{purpose}: {needed / 1e9:,.1f} GB of memory needed, but {device} has {free / 1e9:,.1f} GB free"
        )
