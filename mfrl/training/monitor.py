"""What the leading rank shows while it trains: the dashboard, the progress display, and reports."""

import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch

from mfrl.envs.worlds import INFO
from mfrl.runs.dashboard import Dashboard
from mfrl.runs.directory import SUMMARY, RunDirectory
from mfrl.runs.display import Display
from mfrl.runs.history import History
from mfrl.training.metrics import Window
from mfrl.training.reports import AgainstPlayers, OwnMetrics, Report
from mfrl.training.trainer import Trainer

LOG_SECONDS, REPORTS_PER_FILM = 1, 4


class Pace:
    """When a chore is due: after `seconds`, or later if it would otherwise take more than `share` of the time."""

    def __init__(self, seconds: float, share: float) -> None:
        self.seconds, self.share = seconds, share
        self._next = time.perf_counter() + seconds

    @property
    def due(self) -> bool:
        return time.perf_counter() >= self._next

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        now = time.perf_counter()
        self._next = now + (max(self.seconds, (now - self._began) / self.share) if self.seconds else 0)


def reporter(trainer: Trainer) -> AgainstPlayers | OwnMetrics:
    if trainer.worlds.limit_game:
        from mfrl.training.limit_game import InTheLimit  # late, because other runs need no solver

        return InTheLimit(trainer)
    return AgainstPlayers(trainer) if trainer.worlds.bots else OwnMetrics(trainer)


class Monitor:
    def __init__(self, trainer: Trainer, run: RunDirectory) -> None:
        self.trainer, self.run, config, worlds = trainer, run, trainer.config, trainer.worlds
        steps = trainer.progress.agent_steps
        with torch.random.fork_rng(devices=[]):
            self._reporter, self._history = reporter(trainer), History.read(run.path)
        self.dashboard = Dashboard(run.path, steps + 1 if steps else None)
        self.dashboard.config(config.model_dump(mode="json"), steps)
        teams = " v ".join(f"{count:,}" for count in worlds.team.bincount().tolist())
        self.display = Display(
            f"Training {config.algo.name} on {config.env['name']}, {teams} agents, "
            f"in {config.workers} x {config.worlds} worlds on {config.device}. Run: {run.path}"
            + (f", going on from {steps:,} agent-steps" if steps else "")
        )
        self.dashboard.hyperparameters(config.model_dump(mode="json"), steps)
        self._history.drop_after(steps)
        self._reporter.describe(self._history)
        budget = config.budget.only_steps
        count = self._reporter.count(budget) if budget else 0
        self._marks = [mark for number in range(1, count) if (mark := (budget or 0) * number // count) > steps]
        self._reports = Pace(config.report_seconds, 0.04)
        self._pictures = Pace(config.report_seconds * (REPORTS_PER_FILM if worlds.bots else 1), 0.02)
        self._note, self._logged, self._first = "", (steps, trainer.progress.seconds), True
        self._means = Window(trainer.means)

    def __enter__(self) -> Self:
        self.display.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.display.__exit__()
        self.dashboard.close()

    def update(self) -> None:
        trainer, progress = self.trainer, self.trainer.progress
        with trainer.stopwatch("report"), torch.random.fork_rng(devices=[]):
            if passed := self._reports_due():
                with self._reports:
                    self._log(self._reporter.interim(), passed)
            if self._pictures.due and trainer.spent < 1:
                with self._pictures:
                    self._show(self._reporter.picture())
        steps, seconds = progress.agent_steps - self._logged[0], progress.seconds - self._logged[1]
        if self._first or seconds >= LOG_SECONDS or trainer.spent >= 1:
            self._first, self._logged = False, (progress.agent_steps, progress.seconds)
            schedules = {f"schedule/{name}": value for name, value in trainer.schedules.items()}
            metrics = self._means.read() | trainer.stopwatch.drain() | schedules
            self.dashboard.scalars(metrics | {"time/agent_steps_per_second": steps / seconds}, progress.agent_steps)
            self.display.show(trainer.spent, progress.seconds, progress.agent_steps / progress.seconds, self._note)

    def _reports_due(self) -> list[int]:
        """The agent-steps at which to enter a report made now."""
        trainer, steps = self.trainer, self.trainer.progress.agent_steps
        if not trainer.config.budget.only_steps:
            return [steps] * (self._reports.due and trainer.spent < 1)
        passed = [mark for mark in self._marks if mark <= steps]
        del self._marks[: len(passed)]
        return passed

    def _log(self, report: Report, marks: Sequence[int]) -> None:
        self._note = report.note
        for agent_steps in marks if report.metrics else ():
            self.dashboard.scalars(report.results, agent_steps)  # `update` has logged its infos
            self._history.add(agent_steps, report.metrics)
        self._history.write(self.run.path)

    def _show(self, picture: bytes | None) -> None:
        if picture:
            self.dashboard.picture("replay", picture, self.trainer.progress.agent_steps)

    def write_summary(self, results: dict[str, Any] | None = None) -> None:
        totals = asdict(self.trainer.progress)
        totals["train_seconds"] = totals.pop("seconds")
        self.run.write_json(SUMMARY, {"finished": results is not None, **totals, **(results or {})})

    def finish(self) -> None:
        progress, path = self.trainer.progress, shlex.quote(str(self.run.path))
        config, report = self.trainer.config, Report({})
        self.display.say(f"Trained for {progress.agent_steps:,} agent-steps in {progress.seconds:,.0f} s.")
        if config.final_cycles:
            with torch.random.fork_rng(devices=[]), self.display.waiting("Final report") as note:
                report = self._reporter.final(note)
                self._log(report, [config.budget.only_steps or progress.agent_steps])
                self.dashboard.scalars(report.infos, progress.agent_steps)
                self._show(report.picture)
        infos = {name.removeprefix(INFO): value for name, value in report.infos.items()}
        self.write_summary(report.results | ({"infos": infos} if infos else {}))
        self.display.say(*(f"  {line}" for line in report.lines))
        self.display.say(f"Open the dashboard with: {tensorboard_command()} --logdir {path}")


def tensorboard_command() -> str:
    """As the user can type it, also where the environment is not activated."""
    beside_python = Path(sys.executable).with_name("tensorboard")
    return "tensorboard" if shutil.which("tensorboard") else shlex.quote(str(beside_python))
