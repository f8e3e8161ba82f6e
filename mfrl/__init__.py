"""Mean-field multi-agent reinforcement learning."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that importing an environment does not import Hydra or TensorBoard.
_HOMES = {
    "register": "mfrl.core.parts",
    "check": "mfrl.training.contract",
    "load_policy": "mfrl.players.policy",
    "train": "mfrl.training.api",
    "evaluate": "mfrl.evaluation.api",
    "render": "mfrl.evaluation.api",
    "InputError": "mfrl.core.errors",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'mfrl' has no attribute {name!r}")
