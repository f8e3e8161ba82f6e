"""What `mfrl solve` shows while it runs: a progress bar, and TensorBoard's curves and pictures."""

import math

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from rich.progress import Progress
from torch import Tensor

from mfrl.games import ContinuousGame, Game
from mfrl.runs.dashboard import Dashboard
from mfrl.solvers.config import SolveSettings
from mfrl.solvers.driver import Observer, Solution

PICTURE_SPACING = 8  # each picture comes this many times later than the last, since early iterations change most
LEGEND_ACTIONS = 10


class Report(Observer):
    def __init__(self, game: Game, settings: SolveSettings, dashboard: Dashboard, progress: Progress) -> None:
        self.game, self.settings, self.dashboard, self.progress = game, settings, dashboard, progress
        self._task = progress.add_task("starting", total=None)
        self._pictured = 0

    def fitting(self, figures: dict[str, float], step: int) -> None:
        self.dashboard.scalars(figures, step)
        self._show("fitting the reward model", step, self.settings.reward_model.steps)

    def checked(self, solution: Solution, change: float) -> None:
        self.dashboard.scalars(scalars(solution) | {"solve/population_change": change}, solution.iterations)
        self._show(f"exploitability {solution.exploitability:.1e}", solution.iterations, self.settings.iterations)
        if solution.iterations >= PICTURE_SPACING * self._pictured:
            self.draw(solution)

    def draw(self, solution: Solution) -> None:
        if solution.iterations != self._pictured:
            self.dashboard.figure("solve/population", draw_population(self.game, solution), solution.iterations)
            self.dashboard.figure("solve/policy", draw_policy(self.game, solution), solution.iterations)
        self._pictured = solution.iterations

    def _show(self, description: str, done: int, total: int) -> None:
        self.progress.update(self._task, description=description, completed=done, total=total)


def scalars(solution: Solution) -> dict[str, float]:
    return {f"solve/{name}": gap for name, gap in solution.gaps._asdict().items()}


def draw_population(game: Game, solution: Solution) -> Figure:
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.set_title(f"Population at iteration {solution.iterations:,}")
    population = solution.population
    if not isinstance(game, ContinuousGame):
        axes.stairs(population.numpy(), np.arange(game.states + 1) - 0.5, fill=True)
        axes.set(xlabel="state", ylabel="share")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif game.dimensions == 1:
        axes.fill_between(game.points[:, 0].numpy(), population.numpy() * game.grid)
        axes.set(xlabel="state", ylabel="density", xlim=(0, 1), ylim=(0, None))
    else:
        figure.colorbar(_heat_map(axes, game, population * len(population)), label="density")
    return figure


def draw_policy(game: Game, solution: Solution) -> Figure:
    title = f"Policy at iteration {solution.iterations:,}"
    if isinstance(game, ContinuousGame) and game.dimensions > 1:
        return _draw_policy_maps(game, solution.policy, title)
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    axes = figure.subplots()
    if isinstance(game, ContinuousGame):
        edges = np.linspace(0, 1, game.grid + 1)
    else:
        edges = np.linspace(-0.5, game.states - 0.5, game.states + 1)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    shares = torch.cat([solution.policy, solution.policy[-1:]]).T.numpy()  # a step needs a value at its far edge
    axes.stackplot(edges, shares, step="post", labels=[f"action {action}" for action in range(game.actions)])
    axes.set(title=title, xlabel="state", ylabel="probability", xlim=edges[[0, -1]].tolist(), ylim=(0, 1))
    if game.actions <= LEGEND_ACTIONS:
        figure.legend(loc="outside right center", reverse=True, frameon=False)
    return figure


def _draw_policy_maps(game: ContinuousGame, policy: Tensor, title: str) -> Figure:
    columns = math.ceil(math.sqrt(game.actions))
    rows = math.ceil(game.actions / columns)
    figure = Figure(figsize=(2.4 * columns + 1, 2.4 * rows + 0.4), layout="constrained")
    figure.suptitle(title)
    for action in range(game.actions):
        axes = figure.add_subplot(rows, columns, action + 1, title=f"action {action}")
        image = _heat_map(axes, game, policy[:, action], top=1)
    figure.colorbar(image, ax=figure.axes, label="probability")
    return figure


def _heat_map(axes: Axes, game: ContinuousGame, values: Tensor, top: float | None = None) -> AxesImage:
    """Show `values` (points,) over the first two axes, averaged over any others."""
    axes.set(xlabel="axis 0", ylabel="axis 1")
    plane = values.view(game.grid, game.grid, -1).mean(-1)
    return axes.imshow(plane.T.numpy(), origin="lower", extent=(0, 1, 0, 1), vmin=0, vmax=top)
