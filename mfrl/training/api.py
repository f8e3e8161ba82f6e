"""`mfrl.train`: what the command `mfrl train` does, from Python."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from mfrl.core.composition import Request
from mfrl.evaluation.calls import Environment, request_for
from mfrl.players.policy import Policy, load_policy
from mfrl.training import session
from mfrl.training.planning import Plan, plan


def train(
    env: Environment | None = None, *overrides: str, neighbours: Callable[..., Any] | None = None, **keys: Any
) -> Policy:
    """Train, write a run directory, and return the policy.

    `env` is a registered name, a battle `Scenario`, a `HorizonGame`, a function that makes a PettingZoo parallel
    environment or a Gymnasium one with tuples of spaces, or a module (or its name) that has such a function,
    `parallel_env`. `neighbours(env, agent)` lists an agent's neighbours there.
    `overrides` and `keys` are the command's: `train("ising", "env.temperature=1", algo="mfq", seed=3)`.
    """
    planned = plan_call(request_for("train", env, overrides, keys, neighbours))
    with as_a_guest():
        session.train(planned)
    policy = load_policy(Path(planned.config.run_dir))
    module = sys.modules.get((planned.config.env.get("id") or "").partition(":")[0])
    policy.neighbours = neighbours or getattr(module, "neighbours", None)
    return policy


def plan_call(request: Request) -> Plan:
    request.values["workers"] = request.values["workers"] or 1  # forking a notebook is not safe
    return plan(request)


@contextmanager
def as_a_guest() -> Iterator[None]:
    """Leave the caller's threads as they were, and let Ctrl-C stop a notebook's cell, and not its kernel."""
    threads = torch.get_num_threads()
    try:
        yield
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            raise KeyboardInterrupt from None
        raise
    finally:
        torch.set_num_threads(threads)
