"""`mfrl.train`: what the command `mfrl train` does, from Python."""

import signal
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from mfrl.core.composition import Request, load_plugins
from mfrl.core.errors import InputError
from mfrl.core.overrides import as_overrides, prepare, quoted
from mfrl.envs import ENVIRONMENTS, Scenario
from mfrl.players.policy import Policy, load_policy
from mfrl.training import session
from mfrl.training.planning import Plan, plan

Environment = str | Scenario | ModuleType | Callable[..., Any]


def train(
    env: Environment | None = None, *overrides: str, neighbours: Callable[..., Any] | None = None, **keys: Any
) -> Policy:
    """Train, write a run directory, and return the policy.

    `env` is a registered name, a battle `Scenario`, a function that makes a PettingZoo parallel environment, or a
    module (or its name) that has one. `neighbours(env, agent)` lists an agent's neighbours there.
    `overrides` and `keys` are the command's: `train("ising", "env.temperature=1", algo="mfq", seed=3)`.
    """
    planned, threads = plan_call(env, [*as_overrides(keys), *overrides], neighbours), torch.get_num_threads()
    try:
        session.train(planned)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:  # a notebook should stop the cell, and not its kernel
            raise KeyboardInterrupt from None
        raise
    finally:
        torch.set_num_threads(threads)
    policy = load_policy(Path(planned.config.run_dir))
    policy.neighbours = neighbours or getattr(sys.modules.get(planned.config.env.get("id") or ""), "neighbours", None)
    return policy


def plan_call(env: Environment | None, typed: Sequence[str], neighbours: Callable[..., Any] | None = None) -> Plan:
    load_plugins(list(map(prepare, typed)))  # one of them may register `env`
    chosen, objects = _describe(env, neighbours)
    request = Request.of("train", [*chosen, *typed])
    if request.values["resume"]:  # the saved run has the rest of what `env` stands for
        kept = [
            each for each in chosen if each.startswith("env.id=") or (isinstance(env, str) and each == f"env={env}")
        ]
        request.overrides = [*kept, *typed]
    request.values["workers"] = request.values["workers"] or 1  # forking a notebook is not safe
    return plan(request, objects)


def _describe(env: Environment | None, neighbours: Callable[..., Any] | None) -> tuple[list[str], dict[str, Any]]:
    """The overrides that choose `env`, and the options of it that a config file cannot hold."""
    objects: dict[str, Any] = {"neighbours": neighbours} if neighbours else {}
    if isinstance(env, ModuleType) or (isinstance(env, str) and _names_a_module(env)):
        name = env if isinstance(env, str) else env.__name__
        return ["env=pettingzoo", f"env.id={quoted(name)}"], objects
    if callable(env):
        return ["env=pettingzoo"], objects | {"parallel_env": env}
    if isinstance(env, Scenario):
        own = [f"env.name={quoted(env.name)}", "env.map_size=null", "env.rewards=scenario"]
        return ["env=battle", *own], objects | {"scenario": env}
    if env is None or isinstance(env, str):
        return [f"env={env}"] if env else [], objects
    raise InputError(
        f"env should be a name, a Scenario, or a function that makes a PettingZoo environment, not {type(env).__name__}"
    )


def _names_a_module(name: str) -> bool:
    return name not in ENVIRONMENTS and ("." in name or Path(f"{name}.py").exists() or find_spec(name) is not None)
