"""Every player against every other."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from mfrl.evaluation.arena import Arena, winner
from mfrl.players.base import Contestant
from mfrl.players.roster import find_player
from mfrl.runs.directory import read_config, read_summary

NOT_THE_METHOD = ("seed", "run_dir", "plugins", "checkpoint_seconds", "report_seconds", "final_cycles")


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
    is_seed: bool = False  # it stands for a method, of which it is one sample
    unfinished: bool = False


def enter(names: Sequence[str], group: bool) -> list[Entrant]:
    methods: list[object] = []
    labels: list[str] = []
    entrants = []
    for name in names:
        contestant, policy, run = find_player(name)
        method: object = object()  # equal to no other
        label, unfinished = name, run is not None and not read_summary(run).get("finished")
        if group and run and policy:
            config = read_config(run)
            label = "+".join([policy.description.algo.name, *(part.name for part in policy.description.parts)])
            method = {key: config[key] for key in config.keys() - NOT_THE_METHOD}, unfinished
        if method not in methods:
            methods.append(method)
            labels.append(label + " (unfinished)" * unfinished)
        entrants.append((Entrant(name, contestant, "", group and run is not None, unfinished), methods.index(method)))
    seen: Counter[str] = Counter()
    for index, label in enumerate(labels):
        seen[label] += 1
        labels[index] = label if seen[label] == 1 else f"{label} ({seen[label]})"
    return [entrant._replace(side=labels[method]) for entrant, method in entrants]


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
