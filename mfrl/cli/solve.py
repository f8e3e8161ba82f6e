"""`mfrl solve`: find the equilibrium of a mean-field game."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from rich.console import Console
from rich.progress import Progress

from mfrl.core.errors import InputError
from mfrl.games.catalogue import build
from mfrl.runs.dashboard import Dashboard
from mfrl.runs.directory import CONFIG, SUMMARY, RunDirectory
from mfrl.solvers import driver
from mfrl.solvers.config import COMMAND_KEYS, SolveSettings
from mfrl.solvers.keys import takes_mirror_steps
from mfrl.solvers.report import FILES, SOLUTION, Report


def run(values: dict[str, Any]) -> None:
    settings = SolveSettings.from_values({key: values[key] for key in values if key not in COMMAND_KEYS}, _typed_keys())
    _refuse_to_overwrite(Path(values["run_dir"]).expanduser())
    game = build(values["game"])
    config = values | ({"schedule": settings.chosen_schedule} if takes_mirror_steps(settings) else {})
    progress = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with (
        driver.prepared(game, settings) as problem,
        RunDirectory.create(values["run_dir"]) as directory,
        closing(Dashboard(directory.path)) as dashboard,
        progress,
    ):
        directory.write_config(config)
        dashboard.config(config)
        report = Report(game, settings, dashboard, progress)
        solution = driver.run(problem, settings, report)
        report.finish(solution, directory, config)
    print(solution.verdict(), file=sys.stdout if solution.converged else sys.stderr)
    print(f"Wrote {directory.path / SOLUTION}")


def _typed_keys() -> set[str]:
    overrides = HydraConfig.get().overrides.task if HydraConfig.initialized() else []
    return {override.partition("=")[0].lstrip("+") for override in overrides}


def _refuse_to_overwrite(directory: Path) -> None:
    for name in (CONFIG, SUMMARY, *FILES):
        if os.path.lexists(directory / name):
            raise InputError(f"{directory} already holds {name}, which the run would replace: choose another run_dir")
