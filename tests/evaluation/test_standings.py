import math

import numpy as np
import pytest

from mfrl.evaluation.intervals import interval_over_games, interval_over_seeds
from mfrl.evaluation.round_robin import Entrant, Match
from mfrl.evaluation.standings import standings


def match(first, second, wins, draws, losses):
    return Match(first, second, wins, draws, losses, 0, 0, 0, None, None, wins + draws + losses)


def test_wilsons_interval():
    assert interval_over_games(0.8, 100) == pytest.approx((0.7112, 0.8666), abs=1e-4)


def test_the_interval_over_seeds_is_students_with_one_side_fixed():
    half = 4.303 * 0.1 / math.sqrt(3)
    assert interval_over_seeds(np.array([[0.4], [0.5], [0.6]])) == pytest.approx((0.5 - half, 0.5 + half), abs=1e-3)


def test_ratings_follow_the_odds():
    entrants = [Entrant(name, name, name) for name in ("weak", "strong")]
    result = standings(entrants, [match("weak", "strong", 500, 1000, 9500)])
    assert list(result.ratings) == ["strong", "weak"]
    assert result.ratings["strong"] - result.ratings["weak"] == pytest.approx(400, abs=1)  # odds of ten to one
    assert result.scores["strong"]["weak"].score == pytest.approx(10 / 11)


def test_seeds_that_disagree_leave_the_question_open():
    entrants = [Entrant("q0", "", "q"), Entrant("q1", "", "q"), Entrant("ac", "", "ac")]
    score = standings(entrants, [match("q0", "ac", 950, 0, 50), match("q1", "ac", 400, 0, 600)]).scores["q"]["ac"]
    assert score.low < 0.5 < score.score


@pytest.mark.parametrize("seeds", [(5, 1), (5, 2), (2, 2), (3, 5)])
def test_an_interval_over_seeds_covers_the_truth_or_is_not_given(seeds):
    """Two equal methods, whose seeds differ in strength: the true score is one half."""
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        strengths = [random.normal(size=count) for count in seeds]
        wins = random.binomial(200, 1 / (1 + np.exp(strengths[1] - strengths[0][:, None]))).ravel()
        entrants = [
            Entrant("", "", side, is_seed=True) for side, count in zip("ab", seeds, strict=True) for _ in range(count)
        ]
        score = standings(entrants, [match("", "", won, 0, 200 - won) for won in wins]).scores["a"]["b"]
        covered.append(score.low is None or score.low <= 0.5 <= score.high)
    assert np.mean(covered) >= 0.93


def test_ratings_match_choix_also_with_unbeaten_players():
    choix, random = pytest.importorskip("choix"), np.random.default_rng(0)
    wins = np.triu(random.choice([0, 3, 700, 1000], (6, 6)), 1)
    pairs = list(zip(*np.triu_indices(6, 1), strict=True))
    entrants = [Entrant("", "", str(index)) for index in range(6)]
    ratings = standings(entrants, [match("", "", wins[pair], 0, 1000 - wins[pair]) for pair in pairs]).ratings
    points = wins + np.tril(1000 - wins.T, -1) + 0.5 * (1 - np.eye(6))
    expected = 1500 + 400 / math.log(10) * choix.ilsr_pairwise_dense(points, max_iter=10_000)
    assert [ratings[str(index)] for index in range(6)] == pytest.approx(expected, abs=0.01)
