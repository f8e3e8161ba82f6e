"""Learning curves and final figures over seeds, from the reports that runs have kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mfrl.core.errors import InputError
from mfrl.evaluation.intervals import student
from mfrl.evaluation.methods import method_labels
from mfrl.runs.directory import read_config
from mfrl.runs.history import History

SHARES = ("score/", "win_rate/")  # metrics that lie between 0 and 1


class Point(NamedTuple):
    agent_steps: int
    mean: float
    low: float | None
    high: float | None


class Method(NamedTuple):
    label: str
    seeds: int
    curves: dict[str, list[Point]]  # by metric
    final: dict[str, Point]


def compare(runs: Sequence[Path]) -> tuple[list[Method], list[str]]:
    """The methods among `runs`, and the main metrics, of those that all of them have."""
    histories = {run: History.read(run) for run in runs}
    _refuse_strangers(histories)
    series = {run: history.series() for run, history in histories.items()}
    metrics = [name for name in series[runs[0]] if all(name in each for each in series.values())]
    if not metrics:
        raise InputError(f"these runs cannot be compared: no figure of {runs[0]} is in all of their reports")
    labels, methods = method_labels(runs), []
    for label in dict.fromkeys(labels):
        own = [run for run, each in zip(runs, labels, strict=True) if each == label]
        _refuse_repeats(own)
        by_metric = {name: [series[run][name] for run in own] for name in metrics}
        curves = {name: _curve(name, seeds) for name, seeds in by_metric.items()}
        final = {name: _point(name, *np.array([seed[-1] for seed in seeds]).T) for name, seeds in by_metric.items()}
        methods.append(Method(label, len(own), {name: curves[name] or [final[name]] for name in metrics}, final))
    return methods, [name for name in histories[runs[0]].main if name in metrics] or metrics


def _refuse_strangers(histories: dict[Path, History]) -> None:
    games = {run: (env := read_config(run)["env"]).get("id") or env["name"] for run in histories}
    champions = {run: history.champion for run, history in histories.items() if history.champion}
    for found, difference in ((games, "trained on"), (champions, "was measured against the champion")):
        for run, value in found.items():
            first = next(iter(found))
            if value != found[first]:
                both = f"{first} {difference} {found[first]}, and {run} {difference} {value}"
                raise InputError(f"these runs cannot be compared: {both}")
    for run, history in histories.items():
        if not history.reports:
            raise InputError(f"{run} has no report yet: let it train, or leave it out")


def _refuse_repeats(runs: Sequence[Path]) -> None:
    by_seed: dict[int, Path] = {}
    for run in runs:
        if (other := by_seed.setdefault(seed := read_config(run)["seed"], run)) != run:
            raise InputError(f"{other} and {run} are both seed {seed} of one method, which would count twice")


def _curve(metric: str, seeds: Sequence[NDArray]) -> list[Point]:
    """Each of `seeds` is (points, 2). Where their agent-steps differ, the rest are interpolated at the first one's."""
    first, last = max(seed[0, 0] for seed in seeds), min(seed[-1, 0] for seed in seeds)
    grid = sorted({step for step in (first, *seeds[0][:, 0], last) if first <= step <= last})
    return [_point(metric, [step], [np.interp(step, *seed.T) for seed in seeds]) for step in grid]


def _point(metric: str, steps: Sequence[float], values: Sequence[float]) -> Point:
    low, high = student(values)
    if low is not None and high is not None and metric.startswith(SHARES):
        low, high = max(low, 0), min(high, 1)
    return Point(round(np.mean(steps)), float(np.mean(values)), low, high)
