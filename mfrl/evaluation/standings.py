"""Cross-play scores with confidence intervals, and ratings. A win scores 1, a draw 1/2 and a loss 0."""

from collections.abc import Sequence
from typing import NamedTuple

import choix
import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mfrl.evaluation.round_robin import Entrant, Match, pairings

CONFIDENCE = 0.95
ELO_SCALE, ELO_CENTRE = 400 / np.log(10), 1500


class Score(NamedTuple):
    score: float
    low: float | None  # None: one seed says nothing of how a method varies
    high: float | None
    over: str  # what the interval is taken over: games or seeds
    wins: int
    draws: int
    losses: int


class Standings(NamedTuple):
    ratings: dict[str, float]  # best first
    scores: dict[str, dict[str, Score]]  # of a row against a column


def interval_over_games(score: float, games: int) -> tuple[float, float]:
    """Wilson's interval. Draws only lower the variance, so with them it errs on the wide side."""
    z = stats.norm.ppf((1 + CONFIDENCE) / 2)
    centre = score + z**2 / (2 * games)
    half = z * np.sqrt(score * (1 - score) / games + z**2 / (4 * games**2))
    return (centre - half) / (1 + z**2 / games), (centre + half) / (1 + z**2 / games)


def interval_over_seeds(scores: NDArray) -> tuple[float, float]:
    """A t interval for the mean of `scores` (row's seeds, column's seeds), with both sides' seeds as samples."""
    samples = [scores.mean(1 - axis) for axis in (0, 1) if scores.shape[axis] > 1]
    variance = sum(sample.var(ddof=1) / len(sample) for sample in samples)
    freedom = min(map(len, samples)) - 1  # Welch's own estimate covers too little when seeds are few
    half = stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(variance)
    return scores.mean() - half, scores.mean() + half


def _score(results: NDArray, lone_seed: bool) -> Score:
    """From wins, draws and losses, (row's seeds, column's seeds, 3)."""
    scores = results @ [1, 0.5, 0] / results.sum(2)
    if lone_seed:
        return Score(float(scores.mean()), None, None, "seeds", *results.sum((0, 1)).tolist())
    low, high = interval_over_games(scores.mean(), results.sum())
    if scores.size > 1:  # seeds that happen to agree do not make the games any more
        low_too, high_too = interval_over_seeds(scores)
        low, high = min(low, low_too), max(high, high_too)
    over = "seeds" if scores.size > 1 else "games"
    return Score(float(scores.mean()), max(float(low), 0), min(float(high), 1), over, *results.sum((0, 1)).tolist())


def standings(entrants: Sequence[Entrant], matches: Sequence[Match]) -> Standings:
    results = np.zeros((len(entrants), len(entrants), 3), int)
    for (a, b), match in zip(pairings(entrants), matches, strict=True):
        results[a, b] = results[b, a, ::-1] = match.wins, match.draws, match.losses
    sides = list(dict.fromkeys(entrant.side for entrant in entrants))
    members = {side: [index for index, entrant in enumerate(entrants) if entrant.side == side] for side in sides}
    lone = {side for side, seeds in members.items() if len(seeds) == 1 and entrants[seeds[0]].is_seed}
    scores = {
        row: {
            column: _score(results[np.ix_(members[row], members[column])], bool(lone & {row, column}))
            for column in sides
            if column != row
        }
        for row in sides
    }
    # Bradley and Terry's model. One drawn game more for each pair keeps an unbeaten player's rating finite.
    points = [[0 if a == b else scores[a][b].wins + (scores[a][b].draws + 1) / 2 for b in sides] for a in sides]
    strengths = choix.ilsr_pairwise_dense(np.array(points, float), max_iter=10_000, tol=1e-6)
    ratings = {sides[index]: float(ELO_CENTRE + ELO_SCALE * strengths[index]) for index in np.argsort(-strengths)}
    return Standings(ratings, scores)
