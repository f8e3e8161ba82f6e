"""`mfrl solve`: find the equilibrium of a mean-field game."""

import sys
from contextlib import closing

from rich.console import Console
from rich.progress import Progress

from mfrl.core.composition import Request
from mfrl.games import ContinuousGame
from mfrl.games.catalogue import build
from mfrl.runs.dashboard import Dashboard
from mfrl.runs.directory import SUMMARY, RunDirectory
from mfrl.solvers import driver
from mfrl.solvers.config import SolveSettings
from mfrl.solvers.report import Report, scalars

SOLUTION = "solution.json"


def run(request: Request) -> None:
    values = {key: value for key, value in request.values.items() if key != "plugins"}
    settings = SolveSettings.from_values({key: values[key] for key in values if key not in ("game", "run_dir")})
    game = build(values["game"])
    settings.check_against(game)
    driver.finite_model(game)  # tabulating a continuous game calls, and so checks, its functions
    progress = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with RunDirectory.create(values["run_dir"]) as directory, closing(Dashboard(directory.path)) as dashboard, progress:
        directory.write_config(values)
        dashboard.config(values)
        report = Report(game, settings, dashboard, progress)
        solution = driver.run(game, settings, report)
        verdict = {"converged": solution.converged, "iterations": solution.iterations, **solution.gaps._asdict()}
        tables = {"population": solution.population.tolist(), "policy": solution.policy.tolist()}
        if isinstance(game, ContinuousGame):
            tables["points"] = game.points.tolist()
        directory.write_json(SOLUTION, verdict | tables)
        directory.write_json(
            SUMMARY, verdict | {"agent_steps": solution.agent_steps, "train_seconds": solution.seconds}
        )
        report.draw(solution)
        dashboard.hyperparameters(values, scalars(solution))
    print(solution.verdict(), file=sys.stdout if solution.converged else sys.stderr)
    print(f"Wrote {directory.path / SOLUTION}")
