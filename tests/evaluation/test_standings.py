import math

import numpy as np
import pytest

from mfrl.evaluation.round_robin import Entrant, Match
from mfrl.evaluation.standings import interval_over_games, interval_over_seeds, standings


def test_wilsons_interval():
    assert interval_over_games(0.8, 100) == pytest.approx((0.7112, 0.8666), abs=1e-4)


def test_the_interval_over_seeds_is_students_with_one_side_fixed():
    half = 4.303 * 0.1 / math.sqrt(3)
    assert interval_over_seeds(np.array([[0.4], [0.5], [0.6]])) == pytest.approx((0.5 - half, 0.5 + half), abs=1e-3)


def test_ratings_follow_the_odds():
    entrants = [Entrant(name, name, name) for name in ("weak", "strong")]
    result = standings(entrants, [Match("weak", "strong", 500, 1000, 9500, 0, 0)])
    assert list(result.ratings) == ["strong", "weak"]
    assert result.ratings["strong"] - result.ratings["weak"] == pytest.approx(400, abs=1)  # odds of ten to one
    assert result.scores["strong"]["weak"].score == pytest.approx(10 / 11)


def test_seeds_that_disagree_leave_the_question_open():
    entrants = [Entrant("q0", "", "q"), Entrant("q1", "", "q"), Entrant("ac", "", "ac")]
    score = standings(entrants, [Match("q0", "ac", 950, 0, 50, 0, 0), Match("q1", "ac", 400, 0, 600, 0, 0)]).scores[
        "q"
    ]["ac"]
    assert score.low < 0.5 < score.score
