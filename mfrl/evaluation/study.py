"""Methods on several tasks: one score for each run, and the tables and data files that sum those up."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mfrl.core.errors import InputError
from mfrl.evaluation.aggregates import Estimate, aggregate
from mfrl.evaluation.curves import Comparison, Method, Point
from mfrl.evaluation.publishing import NOTE, Table, column, curve_rows, printable, seed_counts, title

# Unless the user names one, the first of these that fits any of a task's main metrics is its score.
USUAL_SCORES = ("score/.*", "(?!info/).*_return", "(?!info/).*_reward", "reward_per_step", "order_parameter")
USUAL_COSTS = ("exploitability", "estimated_exploitability")
INTERVALS = "a 95% interval from a stratified bootstrap, unless a task has one seed or the resamples all agree."
MISSED = (
    "A method that misses a task is not aggregated. "
    "If these rows are not your methods, name those with the key names, or what makes a task with the key tasks."
)


class Task(NamedTuple):
    label: str
    metric: str
    sign: int  # -1 if lower is better
    methods: dict[str, Method]

    @classmethod
    def of(cls, label: str, comparison: Comparison, metrics: Sequence[str]) -> Self:
        """Its score is the first of `metrics` that it has. A minus before one says that lower is better."""
        known = comparison.methods[0].final
        fitting = [name for name in metrics if name.removeprefix("-") in known][:1] if metrics else _usual(comparison)
        if len(fitting) != 1:
            listed = printable(", ".join(known))
            raise InputError(f"metrics should name the score of the task {label}, whose runs have {listed}")
        methods = {method.label: method for method in comparison.methods}
        return cls(label, fitting[0].removeprefix("-"), -1 if fitting[0].startswith("-") else 1, methods)

    def scores(self, method: str) -> NDArray:
        """(seeds,)"""
        return self.methods[method].scores[self.metric]


def _usual(comparison: Comparison) -> list[str]:
    fitting = ([name for name in comparison.main if re.fullmatch(pattern, name)] for pattern in USUAL_SCORES)
    return next(filter(None, fitting), [f"-{name}" for name in comparison.main if name in USUAL_COSTS])


class Study:
    """Only the methods that have runs on every task are aggregated, since a missing task may be a hard one."""

    def __init__(self, comparisons: Mapping[str, Comparison], metrics: Sequence[str]) -> None:
        self.tasks = tasks = [Task.of(label, comparison, metrics) for label, comparison in comparisons.items()]
        for name in metrics:
            if name.removeprefix("-") not in (task.metric for task in tasks):
                raise InputError(f"metrics has {name!r}, which is no task's score: each takes the first that it has")
        self.methods = list(dict.fromkeys(method for task in tasks for method in task.methods))
        complete = [method for method in self.methods if all(method in task.methods for task in tasks)]
        compared = complete if len(complete) > 1 else []  # scaled by its own seeds alone, any method would get 1/2
        self.aggregates = aggregate({each: [task.sign * task.scores(each) for task in tasks] for each in compared})

    def tables(self) -> list[Table]:
        aggregated = [self._normalised_scores(), self._improvements()] if self.aggregates.normalised else []
        return [self._final_scores(), *aggregated]

    def _final_scores(self) -> Table:
        rows = {
            method: [method, seed_counts(task.methods[method] for task in self.tasks if method in task.methods)]
            for method in self.methods
        }
        for task in self.tasks:
            cells = dict(zip(task.methods, column(task.metric, task.methods.values()), strict=True))
            for method, row in rows.items():
                row.append(cells.get(method, "no run"))
        heads = (f"{task.label}: {title(task.metric)}" + " (lower is better)" * (task.sign < 0) for task in self.tasks)
        return Table([["Method", "Seeds", *heads], *rows.values()], " ".join([NOTE, *self._gaps()]))

    def _gaps(self) -> Iterator[str]:
        if not self.aggregates.normalised:
            yield "Nothing is aggregated, since that takes two methods with runs on every task."
        if any(len(task.methods) < len(self.methods) for task in self.tasks):
            yield MISSED

    def _normalised_scores(self) -> Table:
        normalised, means, _ = self.aggregates
        by_task = dict(zip((task.label for task in self.tasks), zip(*normalised.values(), strict=True), strict=True))
        columns = [[f"{own.mean():.2f}" for own in scores] for scores in by_task.values()]
        rows = zip(normalised, *columns, map(_cell, means.values()), strict=True)
        note = "Mean normalised scores, from 0 for a task's worst run to 1 for its best. The interquartile mean has"
        equal = [task for task, scores in by_task.items() if not np.ptp(np.concatenate(scores))]
        ties = f" All runs score the same on {', '.join(equal)}, and get 0.5 there." * bool(equal)
        return Table([["Method", *by_task, "Interquartile mean"], *map(list, rows)], f"{note} {INTERVALS}{ties}")

    def _improvements(self) -> Table:
        rows = [[f"{one} over {other}", _cell(each)] for (one, other), each in self.aggregates.improvements.items()]
        note = "The chance that a run of the first method beats a run of the second, on a task drawn at random. It has"
        return Table([["Methods", "Probability of improvement"], *rows], f"{note} {INTERVALS}")

    def curve_rows(self) -> Iterator[Sequence[Any]]:
        yield "task", "method", "metric", *Point._fields
        for task in self.tasks:
            yield from ((task.label, *row) for row in curve_rows(task.methods.values()))

    def score_rows(self) -> Iterator[Sequence[Any]]:
        yield "task", "method", "metric", "seed", "run", "score", "normalised"
        for index, task in enumerate(self.tasks):
            for label, method in task.methods.items():
                normalised = self.aggregates.normalised.get(label)
                for place, (seed, run) in enumerate(method.runs.items()):
                    scores = task.scores(label)[place], normalised and normalised[index][place]
                    yield task.label, label, task.metric, seed, str(run), *scores

    def aggregate_rows(self) -> Iterator[Sequence[Any]]:
        yield "statistic", "method", "over", *Estimate._fields
        for method, each in self.aggregates.interquartile_means.items():
            yield "interquartile_mean", method, None, *each
        for pair, each in self.aggregates.improvements.items():
            yield "probability_of_improvement", *pair, *each


def _cell(estimate: Estimate) -> str:
    interval = "" if estimate.low is None else f" ({estimate.low:.2f} to {estimate.high:.2f})"
    return f"{estimate.value:.2f}{interval}"
