"""Pictures of a stationary game's solution, and of any run's progress."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from mfrl.games import ContinuousGame, FiniteGame
from mfrl.solvers.problem import Solution

LEGEND_ACTIONS = 10


def draw_exploitability(history: Mapping[int, float]) -> Figure:
    """`history` is by iteration."""
    figure = Figure(figsize=(5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(list(history), list(history.values()), marker="." if len(history) <= 50 else None)
    axes.set(xlabel="iteration", ylabel="exploitability", yscale="log" if max(history.values()) > 0 else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid(alpha=0.3)
    return figure


def draw_population(game: FiniteGame | ContinuousGame, solution: Solution) -> Figure:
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


def draw_policy(game: FiniteGame | ContinuousGame, solution: Solution) -> Figure:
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
