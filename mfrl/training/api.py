"""`mfrl.train`: what the command `mfrl train` does, from Python."""

import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import hydra
import torch
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from mfrl.cli.main import CONFIG_ERRORS, typed_values
from mfrl.cli.train import resumed
from mfrl.core.errors import InputError
from mfrl.core.overrides import explain, quote_paths, quoted
from mfrl.core.settings import parse
from mfrl.envs import OTHER_WORLDS, SCENARIOS, Scenario
from mfrl.players.policy import Policy, load_policy
from mfrl.runs.directory import fresh_path
from mfrl.training import session
from mfrl.training.config import PYTHON_OBJECT, TrainConfig

Environment = str | Scenario | ModuleType | Callable[..., Any]


def train(
    env: Environment | None = None, *overrides: str, neighbours: Callable[..., Any] | None = None, **keys: Any
) -> Policy:
    """Train, write a run directory, and return the policy.

    `env` is a built-in name, a battle `Scenario`, a function that makes a PettingZoo parallel environment, or a
    module (or its name) that has one. `neighbours(env, agent)` lists an agent's neighbours there.
    `overrides` and `keys` are the command's: `train("ising", "env.temperature=1", algo="mfq", seed=3)`.
    """
    chosen, objects = _describe(env, neighbours)
    typed = [*_as_overrides(keys), *map(quote_paths, overrides)]
    composed = _compose(chosen + typed)
    if composed.resume:
        values = typed_values(composed, [each for each in chosen if each.startswith("env.id=")] + typed)
        config = resumed(Path(values.pop("resume")).expanduser(), values)
    else:
        values = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
        del values["resume"]
        values["run_dir"] = values["run_dir"] or str(fresh_path())
        values["workers"] = values["workers"] or 1  # forking a notebook is not safe
        values["env"] |= dict.fromkeys(objects, PYTHON_OBJECT)
        values["env"] |= {"name": env.name} if isinstance(env, Scenario) else {}
        config = parse(TrainConfig, values)
    threads = torch.get_num_threads()
    try:
        session.train(config.holding(objects), resume=bool(composed.resume))
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:  # a notebook should stop the cell, and not its kernel
            raise KeyboardInterrupt from None
        raise
    finally:
        torch.set_num_threads(threads)
    policy = load_policy(config.run_dir)
    if policy.description.own_neighbours:
        policy.neighbours = neighbours or sys.modules[config.env["id"]].neighbours
    return policy


def _describe(env: Environment | None, neighbours: Callable[..., Any] | None) -> tuple[list[str], dict[str, Any]]:
    """The overrides that choose `env`, and the options of it that a config file cannot hold."""
    objects: dict[str, Any] = {"neighbours": neighbours} if neighbours else {}
    if isinstance(env, ModuleType) or (isinstance(env, str) and _names_a_module(env)):
        name = env if isinstance(env, str) else env.__name__
        return ["env=pettingzoo", f"env.id={quoted(name)}"], objects
    if callable(env):
        return ["env=pettingzoo"], objects | {"parallel_env": env}
    if isinstance(env, Scenario):
        return ["env=battle", "env.map_size=null", "env.rewards=scenario"], objects | {"scenario": env}
    if env is None or isinstance(env, str):
        return [f"env={env}"] if env else [], objects
    raise InputError(
        f"env should be a name, a Scenario, or a function that makes a PettingZoo environment, not {type(env).__name__}"
    )


def _names_a_module(name: str) -> bool:
    built_in = name in SCENARIOS or name in OTHER_WORLDS
    return not built_in and ("." in name or Path(f"{name}.py").exists() or find_spec(name) is not None)


def _as_overrides(keys: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in keys.items():
        if isinstance(value, Mapping) and prefix + key != "env.options":
            yield from _as_overrides(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={_literal(value)}"


def _literal(value: Any) -> str:
    """`value` in Hydra's grammar."""
    if isinstance(value, str | Path):
        return quoted(str(value))
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, Sequence):
        return "[" + ",".join(map(_literal, value)) + "]"
    return "null" if value is None else str(value)


def _compose(overrides: list[str]) -> DictConfig:
    callers = GlobalHydra.instance().hydra  # the caller may be a Hydra program too
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module("mfrl.conf", version_base="1.3"):
            config = hydra.compose("train", overrides)
        OmegaConf.resolve(config)
        return config
    except CONFIG_ERRORS as error:
        raise InputError(explain(error)) from None
    finally:
        GlobalHydra.instance().hydra = callers
