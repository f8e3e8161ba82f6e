"""From the arguments of `mfrl.train`, `mfrl.evaluate` and their like to the request that the command would make."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from mfrl.core.composition import Request, load_plugins
from mfrl.core.errors import InputError
from mfrl.core.overrides import as_overrides, prepare, quoted, with_implied_env
from mfrl.core.settings import flatten
from mfrl.envs import ENVIRONMENTS, Scenario
from mfrl.evaluation.methods import numbered
from mfrl.games import Game
from mfrl.games.mfglib import is_mfglib
from mfrl.players.base import PLAYERS
from mfrl.players.policy import Policy

Environment = str | Scenario | Game | ModuleType | Callable[..., Any]
LISTS_OF_PLAYERS = ("players", "opponents", "self_play.rivals")


def request_for(
    command: str,
    env: Environment | Mapping[str, Any] | None,
    overrides: Sequence[str],
    keys: Mapping[str, Any],
    neighbours: Callable[..., Any] | None = None,
) -> Request:
    """`env` may also be that section's keys."""
    keys, env = ({"env": env, **keys}, None) if isinstance(env, Mapping) else (keys, env)
    players: dict[str, Any] = {}
    typed = [*as_overrides({key: _with_names(key, value, players) for key, value in flatten(keys).items()}), *overrides]
    load_plugins(list(map(prepare, typed)))  # one of them may register `env`
    chosen, objects = _describe(env, neighbours)
    request = Request.of(command, with_implied_env([*chosen, *typed]))
    request.objects, request.players = objects, players
    if request.values.get("resume"):  # the saved run has the rest of what `env` stands for
        kept = [
            each for each in chosen if each.startswith("env.id=") or (isinstance(env, str) and each == f"env={env}")
        ]
        request.overrides = [*kept, *typed]
    return request


def _with_names(key: str, value: Any, players: dict[str, Any]) -> Any:
    if key in LISTS_OF_PLAYERS:
        if isinstance(value, str) or not isinstance(value, Sequence):
            raise InputError(f"{key} should be a list of players, not {type(value).__name__}")
        return _named(value, players)
    return _named([value], players)[0] if key == "player" or key.startswith("kinds.") else value


def _named(players: Sequence[Any], given: dict[str, Any]) -> list[str]:
    """A name for each of `players`. Those that are not text or paths are added to `given`."""
    taken, names = {"champion", *PLAYERS, *(each for each in players if isinstance(each, str))}, []
    for player in players:
        if isinstance(player, str | Path):
            names.append(f"./{player}" if isinstance(player, Path) and str(player) in taken else str(player))
            continue
        own = player.description.algo.name if isinstance(player, Policy) else type(player).__name__
        names.append(numbered([*taken, *given, getattr(player, "__name__", own)])[-1])
        given[names[-1]] = player
    return names


def _describe(env: Environment | None, neighbours: Callable[..., Any] | None) -> tuple[list[str], dict[str, Any]]:
    """The overrides that choose `env`, and the options of it that a config file cannot hold."""
    objects: dict[str, Any] = {"neighbours": neighbours} if neighbours else {}
    if isinstance(env, ModuleType) or (isinstance(env, str) and _names_a_module(env)):
        name = env if isinstance(env, str) else env.__name__
        return ["env=pettingzoo", f"env.id={quoted(name)}"], objects
    if isinstance(env, Game) or is_mfglib(env):
        return ["env=game"], objects | {"game": env}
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
