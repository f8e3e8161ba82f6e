"""Every player against every other."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from mfrl.envs.battle.engine import winner
from mfrl.evaluation.arena import Arena, Contestant, load_contestant
from mfrl.runs.directory import CONFIG, read_config

NOT_THE_METHOD = ("seed", "run_dir", "checkpoint_seconds", "report_seconds")


class Match(NamedTuple):
    """From the first player's view."""

    first: str
    second: str
    wins: int
    draws: int
    losses: int
    survivors: float
    enemy_survivors: float


class Entrant(NamedTuple):
    name: str  # as typed
    contestant: Contestant
    side: str  # its row in the table, which runs that differ only by seed may share


def enter(names: Sequence[str], group: bool) -> list[Entrant]:
    methods: list[object] = []
    labels: list[str] = []
    entrants = []
    for name in names:
        contestant, directory = load_contestant(name), Path(name).expanduser()
        method: object = object()  # equal to no other
        label = name
        if group and not isinstance(contestant, str) and (directory / CONFIG).is_file():
            config = read_config(directory)
            method, label = {key: config[key] for key in config.keys() - NOT_THE_METHOD}, config["algo"]["name"]
        if method not in methods:
            methods.append(method)
            labels.append(label)
        entrants.append((name, contestant, methods.index(method)))
    seen: Counter[str] = Counter()
    for index, label in enumerate(labels):
        seen[label] += 1
        labels[index] = label if seen[label] == 1 else f"{label} ({seen[label]})"
    return [Entrant(name, contestant, labels[method]) for name, contestant, method in entrants]


def pairings(entrants: Sequence[Entrant]) -> list[tuple[int, int]]:
    """Seeds of one method need not meet."""
    return [(a, b) for a, b in combinations(range(len(entrants)), 2) if entrants[a].side != entrants[b].side]


def play(arena: Arena, entrants: Sequence[Entrant], games: int, seed: int) -> Iterator[Match]:
    """One match for each of `pairings`, in order."""
    for a, b in pairings(entrants):
        first, second = entrants[a], entrants[b]
        survivors = arena.match(first.contestant, second.contestant, games, seed + a * len(entrants) + b)
        losses, draws, wins = (winner(survivors) + 1).bincount(minlength=3).tolist()
        yield Match(first.name, second.name, wins, draws, losses, *survivors.double().mean(0).tolist())
