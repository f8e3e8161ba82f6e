"""Between what users type and what Hydra's grammar takes, and back again for its errors."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from mfrl.core.errors import InputError

CONFIG_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, UnicodeError)
USERS_ERRORS = (*CONFIG_ERRORS, InputError, OSError, FloatingPointError)  # one line tells of these, with no traceback
PATH_KEYS = ("run_dir", "resume", "init_from", "out", "player")
LISTS_OF_PATHS = ("players", "plugins", "opponents", "self_play.rivals", "runs", "metrics", "names")
OWN_OPTIONS = {
    "env": ", or be registered by a module in plugins",
    "algo": ". A learner of your own is algo.learner=NAME",
    "experiment": ". One of your own is DIR/experiment/NAME.yaml, with --config-dir DIR",
}
LAUNCHERS = ("joblib", "submitit_local", "submitit_slurm")  # of the extra `sweep`
OPEN_SECTIONS = ("algo.", "network.", "env.")  # their parts bring keys of their own, and refuse the rest


def groups_of(command: str) -> tuple[str, ...]:
    """Those of which the command's user chooses an option."""
    own = {"solve": ("game", "embedding", "evaluation", "solver"), "ising": (), "report": ()}
    return own.get(command, ("env", "algo", "experiment"))


def prepare(override: str) -> str:
    """Quote paths, since the grammar rejects accents and brackets, and reads `007` as a number."""
    key, equals, value = override.partition("=")
    if not equals:
        return override
    if key.startswith("kinds."):
        return f"++{key}={quoted(value)}"
    if key in PATH_KEYS and value != "null":
        return f"{key}={quoted(value)}"
    if key in ("env", "algo", "experiment", "self_play") and re.fullmatch(r"null|true|false|[\d.]+", value):
        return f"{key}={quoted(value)}"  # Hydra crashes on a group's option that is not text
    if key in LISTS_OF_PATHS and re.fullmatch(r"\[[^\[\]'\"]+\]", value):
        return f"{key}=[{','.join(quoted(name.strip()) for name in value[1:-1].split(','))}]"
    return f"++{override}" if key.startswith(OPEN_SECTIONS) else override


def with_implied_env(overrides: Sequence[str]) -> list[str]:
    """`env.id` alone names a PettingZoo module or, as MODULE:ID, a Gymnasium game. A saved run knows its own."""
    values = {key_of(each): each.partition("=")[2] for each in overrides}
    if "env.id" not in values or "env" in values or values.get("resume", "null").strip("'") != "null":
        return [*overrides]
    is_registered = re.search(r":[^\\/]", values["env.id"])  # and not a path on Windows
    return [*overrides, "env=gymnasium" if is_registered else "env=pettingzoo"]


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return text if text.startswith(("'", '"')) else QuotedString(text, Quote.single).with_quotes()


def as_overrides(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key}={_literal(value)}" for key, value in keys.items()]


def _literal(value: Any) -> str:
    """`value` in Hydra's grammar."""
    if isinstance(value, str | Path):
        return quoted(str(value))
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, Sequence):
        return "[" + ",".join(map(_literal, value)) + "]"
    return "null" if value is None else str(value)


def explain(error: BaseException) -> str:
    """One line that names the key at fault and what is allowed."""
    if not isinstance(error, CONFIG_ERRORS):
        return str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/launcher" and option in LAUNCHERS:
            return f'{group}={option} needs the extra "sweep": in the checkout of mfrl, run pip install ".[sweep]"'
        options = ", ".join(each for each in error.options if each != "common")
        return f"{group}={option}: it should be one of {options}{OWN_OPTIONS.get(group, '')}"
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override!r}: write KEY=VALUE, with quotes round unusual text"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} needs a value"
    cause = error.__cause__
    unknown = re.match(r"Could not override '(.*?)'", str(error))
    if unknown and isinstance(cause, OmegaConfBaseException) and isinstance(cause.parent_node, DictConfig):
        keys = [str(key) for key in cause.parent_node if key != "hydra"]
        return f"unknown key {unknown[1]}; the keys there are {', '.join(keys)}"
    return " ".join(str(error).split("\n\n")[0].split())
