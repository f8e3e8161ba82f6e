"""Standings for people: a table for the terminal, and a heat map."""

import numpy as np
from matplotlib.figure import Figure
from rich.box import SIMPLE_HEAD
from rich.table import Table
from rich.text import Text

from mfrl.evaluation.standings import Score, Standings

LEGEND = "Row's score against column, in %, with its 95% interval. A draw counts half."


def _cell(score: Score, gap: str) -> str:
    return f"{100 * score.score:.0f}{gap}({100 * score.low:.0f}-{100 * score.high:.0f})"


def table(standings: Standings) -> Table:
    names = list(standings.ratings)
    result = Table(
        "", "player", "rating", *(f"v {rank + 1}" for rank in range(len(names))), box=SIMPLE_HEAD, caption=LEGEND
    )
    result.columns[1].overflow = "fold"
    for rank, (name, rating) in enumerate(standings.ratings.items(), 1):
        cells = ("" if other == name else _cell(standings.scores[name][other], " ") for other in names)
        result.add_row(str(rank), Text(name), f"{rating:.0f}", *cells)
    return result


def heat_map(standings: Standings, title: str) -> Figure:
    names = list(standings.ratings)
    labels = [name if len(name) <= 28 else f"...{name[-25:]}" for name in names]
    values = np.array([[np.nan if a == b else standings.scores[a][b].score for b in names] for a in names])
    side = 0.85 * len(names)
    figure = Figure(figsize=(side + 4, side + 2), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.imshow(values, cmap="RdBu", vmin=-0.1, vmax=1.1)
    for row, column in np.argwhere(~np.isnan(values)):
        colour = "white" if abs(values[row, column] - 0.5) > 0.33 else "black"
        axes.text(
            column,
            row,
            _cell(standings.scores[names[row]][names[column]], "\n"),
            ha="center",
            va="center",
            color=colour,
            size=9,
        )
    rated = [f"{label}  {rating:.0f}" for label, rating in zip(labels, standings.ratings.values(), strict=True)]
    axes.set_yticks(range(len(names)), rated, parse_math=False)
    axes.set_xticks(range(len(names)), labels, rotation=30, ha="right", parse_math=False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.suptitle(title)
    figure.supxlabel(LEGEND, size=9)
    return figure
