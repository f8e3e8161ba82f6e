"""Players by the names that users type."""

from pathlib import Path
from typing import NamedTuple

from mfrl.core.errors import InputError
from mfrl.players.base import PLAYERS, Contestant
from mfrl.players.policy import Policy, load_policy
from mfrl.runs.directory import CONFIG, POLICY, is_meant_as_name


class Entry(NamedTuple):
    contestant: Contestant
    policy: Policy | None = None
    run: Path | None = None  # the directory of the run that it is the policy of


def find_player(name: str) -> Entry:
    """`name` is a registered player, `champion`, a run directory or a policy file."""
    if is_meant_as_name(name, PLAYERS):
        return Entry(PLAYERS[name])
    path = Path(name).expanduser()
    if name != "champion" and not path.exists():
        raise InputError(
            f"unknown player {name!r}: it should be a run directory, champion, {', '.join(PLAYERS)}, "
            "or be registered by a module in plugins"
        )
    policy, run = load_policy(name), path.parent if path.name == POLICY else path
    return Entry(policy.join, policy, run if (run / CONFIG).is_file() else None)
