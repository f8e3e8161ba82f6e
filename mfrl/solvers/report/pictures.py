"""Pictures of a solution and of a run's progress, and the film of a population over time."""

import colorsys
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from mfrl.games import ContinuousGame, FiniteGame, Game, HorizonGame
from mfrl.solvers.problem import Solution

COLOURS = colormaps["magma"].with_extremes(bad="#8a94a0")  # walls are grey
SNAPSHOTS = 6
LEGEND_ACTIONS, MOST_PANELS, TITLE_LETTERS = 10, 12, 16
FILM_PIXELS, FILM_FRAMES, CAPTION_PIXELS = 400, 120, 24
PATHS_SHOWN = 6  # on a line; a film follows the likeliest path alone
View = tuple[np.ndarray, np.ndarray]  # one population and its policy, over time


def draw_solution(game: Game, solution: Solution) -> dict[str, Figure]:
    """The population, and the policy unless the game is filmed."""
    population, policy = solution.population.cpu().numpy(), solution.policy.cpu().numpy()
    if isinstance(game, HorizonGame):
        figures = {"population": _snapshots(game, solution)} if is_filmed(game) else _timelines(_views(game, solution))
    elif isinstance(game, ContinuousGame) and game.dimensions > 1:
        heat_map = partial(_heat_map, game)
        figures = {
            "population": _panels({"": population * len(population)}, heat_map, Normalize(0), "density"),
            "policy": _panels(_by_action(policy), heat_map, Normalize(0, 1), "probability"),
        }
    else:
        figures = _lines(game, population, policy)
    for name, figure in figures.items():
        figure.suptitle(f"{name.capitalize()} at iteration {solution.iterations:,}")
    return figures


def draw_exploitability(history: Mapping[int, float], measure: str) -> Figure:
    """`history` is by iteration."""
    figure, axes = _chart()
    axes.plot(list(history), list(history.values()), marker="." if len(history) <= 50 else None)
    axes.set(xlabel="iteration", ylabel=measure, yscale="log" if max(history.values()) > 0 else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid(alpha=0.3)
    return figure


def is_filmed(game: HorizonGame) -> bool:
    return len(game.grid.shape) > 1


def film(game: HorizonGame, solution: Solution) -> Iterator[Image.Image]:
    (planes, scale, captions), font = _scenes(game, solution), ImageFont.load_default(16)
    zoom = max(1, FILM_PIXELS // max(planes.shape[1:3]))
    for t in _spread(game, FILM_FRAMES):
        colours = planes[t] if game.populations > 1 else COLOURS(scale(planes[t]))[..., :3]
        pixels = (255 * colours).astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1)
        frame = Image.fromarray(np.pad(pixels, ((CAPTION_PIXELS, 0), (0, 0), (0, 0)), constant_values=255))
        ImageDraw.Draw(frame).text((4, 3), captions[t], fill="black", font=font)
        yield frame


def _chart() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 3.6), layout="constrained")
    return figure, figure.subplots()


def _panels(
    tables: Mapping[str, np.ndarray],
    draw: Callable[..., AxesImage],
    norm: Normalize | None,
    label: str,
    columns: int = 3,
) -> Figure:
    """A panel for each of `tables`, by title, with one colour bar if there is a `norm`."""
    columns = min(columns, len(tables))
    rows = math.ceil(len(tables) / columns)
    size = (5.6, 3.6) if len(tables) == 1 else (8.8, 2.6 * math.ceil(len(tables) / 3) + 0.4)
    figure = Figure(figsize=size, layout="constrained")
    for place, (title, table) in enumerate(tables.items(), start=1):
        image = draw(figure.add_subplot(rows, columns, place, title=title), table, norm)
    if norm is not None:
        figure.colorbar(image, ax=figure.axes, label=label)
    return figure


def _lines(game: FiniteGame | ContinuousGame, population: np.ndarray, policy: np.ndarray) -> dict[str, Figure]:
    """For a stationary game whose states lie on one axis."""
    (crowd, crowd_axes), (choices, choice_axes) = _chart(), _chart()
    continuous = isinstance(game, ContinuousGame)
    edges = np.linspace(0, 1, len(population) + 1) if continuous else np.arange(len(population) + 1) - 0.5
    crowd_axes.stairs(population / np.diff(edges), edges, fill=True)
    crowd_axes.set_ylabel("density" if continuous else "share")
    shares = np.vstack([policy, policy[-1]]).T  # a step needs a value at its far edge
    choice_axes.stackplot(edges, shares, step="post", labels=list(_by_action(policy)))
    choice_axes.set(ylabel="probability", ylim=(0, 1))
    if game.actions <= LEGEND_ACTIONS:
        choices.legend(loc="outside right center", reverse=True, frameon=False)
    for axes in (crowd_axes, choice_axes):
        axes.set(xlabel="state", xlim=(edges[0], edges[-1]))
        axes.xaxis.set_major_locator(MaxNLocator(integer=not continuous))
    return {"population": crowd, "policy": choices}


def _views(game: HorizonGame, solution: Solution) -> dict[str, View]:
    """Each population along each of a few paths of shocks, by title."""
    by_path = {"": (solution.population, solution.policy)}
    if solution.tree is not None:
        paths = solution.tree.examples(max(1, PATHS_SHOWN // game.populations))
        by_path = {_title(path, index): solution.along(path) for index, path in enumerate(paths)}
    views = {}
    for title, tables in by_path.items():
        population, policy = (table.cpu().numpy() for table in tables)
        if len(game.shape) == 2:
            views[title] = population, policy
        else:
            views |= {
                f"{title}\npopulation {index}".strip(): view
                for index, view in enumerate(zip(population, policy, strict=True))
            }
    return views


def _title(path: list[int], index: int) -> str:
    shocks = ("" if max(path) < 10 else " ").join(map(str, path))
    return f"shocks {shocks}" if len(shocks) <= TITLE_LETTERS else f"path {index} of the shocks"


def _timelines(views: Mapping[str, View]) -> dict[str, Figure]:
    """States against time. The policy has a panel for each action, or where those are too many, shows the likeliest."""
    populations, policies = ({title: view[part] for title, view in views.items()} for part in range(2))
    actions = next(iter(policies.values())).shape[-1]
    if actions * len(views) > MOST_PANELS:
        likeliest = {title: policy.argmax(-1) for title, policy in policies.items()}
        choices = _panels(likeliest, _over_time, Normalize(0, actions - 1), "likeliest action")
    else:
        chances = {
            f"{title}\n{action}".strip(): table
            for title in views
            for action, table in _by_action(policies[title]).items()
        }
        choices = _panels(chances, _over_time, Normalize(0, 1), "probability")
    crowd = _panels(populations, _over_time, _scale(np.stack([*populations.values()])), "share of the population")
    return {"population": crowd, "policy": choices}


def _scenes(game: HorizonGame, solution: Solution) -> tuple[np.ndarray, Normalize, list[str]]:
    """On the likeliest path of any shocks: a plane for each time, the scale of their shares, and their captions."""
    population, captions = solution.population, [f"t = {t}" for t in range(game.horizon + 1)]
    if solution.tree is not None:
        (path,) = solution.tree.examples(1)
        population, captions = solution.along(path)[0], [f"t = {t}, shock {shock}" for t, shock in enumerate(path)]
    shares = population.movedim(-2, 0).cpu().numpy()
    return (_blended if game.populations > 1 else _planes)(game, shares), _scale(shares), captions


def _snapshots(game: HorizonGame, solution: Solution) -> Figure:
    def draw(axes: Axes, plane: np.ndarray, norm: Normalize | None) -> AxesImage:
        axes.set(xticks=[], yticks=[])
        return axes.imshow(plane, cmap=COLOURS, norm=norm, interpolation="nearest")

    planes, scale, captions = _scenes(game, solution)
    moments = {captions[t]: planes[t] for t in _spread(game, SNAPSHOTS)}
    columns = 1 if planes.shape[2] > 2 * planes.shape[1] else 3
    if game.populations == 1:
        return _panels(moments, draw, scale, "share of the population", columns)
    figure = _panels(moments, draw, None, "", columns)
    patches = [Patch(color=hue, label=f"population {index}") for index, hue in enumerate(_hues(game))]
    figure.legend(handles=patches, loc="outside right center", frameon=False)
    return figure


def _blended(game: HorizonGame, population: np.ndarray) -> np.ndarray:
    """Shares (times, populations, states) as colours (times, rows, columns, 3). Each time has its own brightness."""
    planes = np.ma.stack([_planes(game, one) for one in population.swapaxes(0, 1)], axis=-1)
    light = planes.filled(0) @ _hues(game)
    light /= light.max((1, 2, 3), keepdims=True).clip(min=1e-30)
    return np.where(np.ma.getmaskarray(planes)[..., :1], COLOURS.get_bad()[:3], light**0.75)


def _hues(game: HorizonGame) -> np.ndarray:
    """(populations, 3). Three populations are red, green and blue."""
    return np.array([colorsys.hsv_to_rgb(index / game.populations, 1, 1) for index in range(game.populations)])


def _by_action(policy: np.ndarray) -> dict[str, np.ndarray]:
    return {f"action {action}": policy[..., action] for action in range(policy.shape[-1])}


def _heat_map(game: ContinuousGame, axes: Axes, values: np.ndarray, norm: Normalize) -> AxesImage:
    """Show `values` (points,) over the first two axes, averaged over any others."""
    axes.set(xlabel="axis 0", ylabel="axis 1")
    plane = values.reshape(game.grid, game.grid, -1).mean(-1)
    return axes.imshow(plane.T, origin="lower", extent=(0, 1, 0, 1), norm=norm)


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
