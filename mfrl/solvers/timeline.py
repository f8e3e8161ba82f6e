"""Pictures and a film of a population over time."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from mfrl.games import HorizonGame
from mfrl.solvers.problem import Solution

COLOURS = colormaps["magma"].with_extremes(bad="#8a94a0")  # walls are grey
SNAPSHOTS = 6
MOST_PANELS = 12
FILM_PIXELS, FILM_FRAMES, CAPTION_PIXELS = 400, 120, 24


def is_a_line(game: HorizonGame) -> bool:
    return len(game.grid.shape) == 1


def draw_population(game: HorizonGame, solution: Solution) -> Figure:
    """On a line, states against time. On a larger grid, a few moments side by side."""
    population = solution.population.cpu().numpy()
    if is_a_line(game):
        figure = Figure(figsize=(5.6, 3.6), layout="constrained")
        image = _over_time(figure.subplots(), population, _scale(population))
    else:
        times, planes = _spread(game, SNAPSHOTS), _planes(game, population)
        wide = planes.shape[2] > 2 * planes.shape[1]
        columns = 1 if wide else min(3, len(times))
        figure = Figure(figsize=(8, 5), layout="constrained")
        for place, t in enumerate(times, start=1):
            axes = figure.add_subplot(math.ceil(len(times) / columns), columns, place, xticks=[], yticks=[])
            axes.set_title(f"t = {t}", fontsize="medium")
            image = axes.imshow(planes[t], cmap=COLOURS, norm=_scale(population), interpolation="nearest")
    figure.colorbar(image, ax=figure.axes, label="share of the population")
    figure.suptitle(f"Population at iteration {solution.iterations:,}")
    return figure


def draw_policy(game: HorizonGame, solution: Solution) -> Figure:
    """For a line: a panel for each action, or with many actions, the likeliest."""
    policy = solution.policy.cpu().numpy()
    if game.actions > MOST_PANELS:
        figure = Figure(figsize=(5.6, 3.6), layout="constrained")
        image = _over_time(figure.subplots(), policy.argmax(-1), Normalize(0, game.actions - 1))
        label = "likeliest action"
    else:
        columns, label = min(game.actions, 3), "probability"
        rows = math.ceil(game.actions / columns)
        figure = Figure(figsize=(2.6 * columns + 1, 2.6 * rows + 0.4), layout="constrained")
        for action in range(game.actions):
            axes = figure.add_subplot(rows, columns, action + 1, title=f"action {action}")
            image = _over_time(axes, policy[..., action], Normalize(0, 1))
    figure.colorbar(image, ax=figure.axes, label=label)
    figure.suptitle(f"Policy at iteration {solution.iterations:,}")
    return figure


def film(game: HorizonGame, solution: Solution) -> Iterator[Image.Image]:
    """For a grid of two or more axes."""
    population = solution.population.cpu().numpy()
    planes, scale, font = _planes(game, population), _scale(population), ImageFont.load_default(16)
    zoom = max(1, FILM_PIXELS // max(planes.shape[1:]))
    for t in _spread(game, FILM_FRAMES):
        pixels = COLOURS(scale(planes[t]), bytes=True)[..., :3].repeat(zoom, 0).repeat(zoom, 1)
        frame = Image.fromarray(np.pad(pixels, ((CAPTION_PIXELS, 0), (0, 0), (0, 0)), constant_values=255))
        ImageDraw.Draw(frame).text((4, 3), f"t = {t}", fill="black", font=font)
        yield frame


def _over_time(axes: Axes, values: np.ndarray, norm: Normalize) -> AxesImage:
    axes.set(xlabel="time", ylabel="state")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return axes.imshow(values.T, cmap=COLOURS, norm=norm, origin="lower", aspect="auto", interpolation="nearest")


def _planes(game: HorizonGame, population: np.ndarray) -> np.ma.MaskedArray:
    """(times, rows, columns), with walls masked. Axes before the last two lie side by side, with a wall between."""
    if game.grid.walls is not None:
        population = np.where(game.grid.walls.numpy(), np.nan, population)
    floors = population.reshape(len(population), -1, *game.grid.shape[-2:]).swapaxes(1, 2)
    parted = np.pad(floors, ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    return np.ma.masked_invalid(parted.reshape(*parted.shape[:2], -1)[..., :-1])


def _scale(population: np.ndarray) -> Normalize:
    """A square root, so that a thin crowd shows beside a jam."""
    return PowerNorm(0.5, 0, float(population.max()))


def _spread(game: HorizonGame, most: int) -> list[int]:
    return np.linspace(0, game.horizon, min(most, game.horizon + 1)).round().astype(int).tolist()
