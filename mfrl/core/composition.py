"""From overrides to a command's values. Hydra composes every config, for the command line and for Python alike."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from mfrl.core.errors import InputError
from mfrl.core.overrides import CONFIG_ERRORS, explain


def compose(command: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The values of conf/COMMAND.yaml under `overrides`. The same call again costs only a copy."""
    return copy.deepcopy(_compose(command, tuple(overrides)))


@lru_cache(maxsize=64)
def _compose(command: str, overrides: tuple[str, ...]) -> dict[str, Any]:
    callers = GlobalHydra.instance().hydra  # the caller may be a Hydra program too
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module("mfrl.conf", version_base="1.3"):
            config = hydra.compose(command, list(overrides))
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    except CONFIG_ERRORS as error:
        raise InputError(explain(error)) from None
    finally:
        GlobalHydra.instance().hydra = callers
