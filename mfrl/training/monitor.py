"""What the leading rank shows while it trains: the dashboard, the progress display, and reports."""

import shlex
import shutil
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Self

import torch

from mfrl.runs.dashboard import Dashboard
from mfrl.runs.directory import SUMMARY, RunDirectory
from mfrl.runs.display import Display
from mfrl.training.reports import reporter
from mfrl.training.trainer import Trainer

LOG_SECONDS = 1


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


class Monitor:
    def __init__(self, trainer: Trainer, run: RunDirectory) -> None:
        self.trainer, self.run, config, worlds = trainer, run, trainer.config, trainer.worlds
        steps = trainer.progress.agent_steps
        self.dashboard = Dashboard(run.path, steps + 1 if steps else None)
        self.dashboard.config(config.model_dump(mode="json"), steps)
        teams = " v ".join(f"{count:,}" for count in worlds.team.bincount().tolist())
        self.display = Display(
            f"Training {config.algo.name} on {config.env['name']}, {teams} agents, "
            f"in {config.workers} x {config.worlds} worlds on {config.device}. Run: {run.path}"
            + (f", going on from {steps:,} agent-steps" if steps else "")
        )
        self._report, self._reports = reporter(trainer), Pace(config.report_seconds, 0.04)
        self._note, self._logged = "", (steps, trainer.progress.seconds)
        self._first = True

    def __enter__(self) -> Self:
        self.display.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.display.__exit__()
        self.dashboard.close()

    def update(self) -> None:
        trainer, progress = self.trainer, self.trainer.progress
        if self._reports.due and trainer.spent < 1:
            with self._reports, trainer.stopwatch("report"):
                self._log_report(final=False)
        steps, seconds = progress.agent_steps - self._logged[0], progress.seconds - self._logged[1]
        if self._first or seconds >= LOG_SECONDS or trainer.spent >= 1:
            self._first, self._logged = False, (progress.agent_steps, progress.seconds)
            schedules = {f"schedule/{name}": value for name, value in trainer.schedules.items()}
            metrics = trainer.means.drain() | trainer.stopwatch.drain() | schedules
            self.dashboard.scalars(metrics | {"time/agent_steps_per_second": steps / seconds}, progress.agent_steps)
            self.display.show(trainer.spent, progress.seconds, progress.agent_steps / progress.seconds, self._note)

    def _log_report(self, final: bool) -> tuple[dict[str, float], tuple[str, ...]]:
        with torch.random.fork_rng(devices=[]):
            report, step = self._report(final), self.trainer.progress.agent_steps
        self._note = report.note
        self.dashboard.scalars(report.metrics, step)
        if report.film:
            self.dashboard.picture("replay", report.film, step)
        return report.metrics, report.lines

    def write_summary(self, results: dict[str, float] | None = None) -> None:
        totals = asdict(self.trainer.progress)
        totals["train_seconds"] = totals.pop("seconds")
        self.run.write_json(SUMMARY, {"finished": results is not None, **totals, **(results or {})})

    def finish(self) -> None:
        progress, path = self.trainer.progress, shlex.quote(str(self.run.path))
        metrics, lines = self._log_report(final=True)
        self.write_summary(metrics)
        self.dashboard.hyperparameters(self.trainer.config.model_dump(mode="json"), metrics, progress.agent_steps)
        self.display.say(f"Trained for {progress.agent_steps:,} agent-steps in {progress.seconds:,.0f} s.")
        self.display.say(*(f"  {line}" for line in lines))
        self.display.say(f"Open the dashboard with: {tensorboard_command()} --logdir {path}")


def tensorboard_command() -> str:
    """As the user can type it, also where the environment is not activated."""
    beside_python = Path(sys.executable).with_name("tensorboard")
    return "tensorboard" if shutil.which("tensorboard") else shlex.quote(str(beside_python))
