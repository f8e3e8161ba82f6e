"""Converts a config or a policy of format 2, as it is read: the keys that came later get the values that it implied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mfrl.core.errors import InputError

READ_THEN = {"joint_actions": 4096, "channels": "few_first", "kind_order": "listed"}


def config(old: Mapping[str, Any], path: Path) -> dict[str, Any]:
    env = old.get("env")
    read_then = {"env": env | READ_THEN} if isinstance(env, dict) and "id" in env else {}
    return {"opponents": [], "snapshots": 0, **old, **_parts(old, path), **read_then}


def policy(old: Mapping[str, Any], path: Path) -> dict[str, Any]:
    trained_in = old.get("trained_in", {})
    read_then = {"observation": READ_THEN, "kinds": None} if "own_neighbours" in trained_in else {}
    return {**old, **_parts(old, path), "trained_in": trained_in | read_then}


def _parts(old: Mapping[str, Any], path: Path) -> dict[str, Any]:
    try:
        algo, network = old["algo"] | {"normalise": False}, dict(old["network"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error} is missing or wrong") from None
    if "temperature" in algo:
        algo["temperature_unit"] = "reward"
    if "gae_lambda" in algo:
        algo |= {"least_discount": None, "bootstrap": 1}
    if "convolutions" in network:
        network["pad"] = False
    return {"algo": algo, "network": network}
