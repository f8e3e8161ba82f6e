"""`mfrl report` on made-up runs: which are one method, and how sure its figures claim to be."""

import csv
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest

from mfrl.evaluation.methods import numbered
from mfrl.runs.directory import RunDirectory, read_config
from mfrl.runs.history import History

CONFIG = read_config(Path(__file__).parents[1] / "fixtures" / "format-1" / "mfq")


def write(seed, score=0.0, games=None, finished=True, main=("score/champion", "lead/champion"), **keys):
    with RunDirectory.create(f"runs/{seed}") as run:
        run.write_config(CONFIG | {"seed": seed} | keys)
        run.write_json("summary.json", {"finished": finished})
        figures = {"score/champion": score} | ({"games/champion": games} if games else {})
        reports = [{"agent_steps": 100 * at, "lead/champion": -9 + at * seed, **figures} for at in (0, 1, 2)]
        History(reports, list(main)).write(run.path)


def part(name="Farm", digest="a" * 16, earlier=(), role="game"):
    return {"parts": [{"role": role, "name": name, "module": "mine", "digest": digest, "earlier": list(earlier)}]}


@pytest.fixture
def report(cli):
    """Gives the cells of the table's rows."""

    def run(*overrides):
        cli("report", "runs=[runs]", "out=out", *overrides)
        return [line[2:-2].split(" | ") for line in Path("out/table.md").read_text().splitlines()[2:-2]]

    return run


@pytest.fixture
def figures(monkeypatch):
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *given, **keys: (saved.append(given[0]), save(*given, **keys)))
    return saved


@pytest.mark.parametrize(
    ("one", "other", "labels"),
    [
        ({"final_cycles": 1}, {"final_cycles": 40}, ["mfq final_cycles=1", "mfq final_cycles=40"]),
        (part(), part("Mine"), ["mfq game=Farm", "mfq game=Mine"]),
        (part(), part(digest="b" * 16), ["mfq game=Farm@aaaaaa", "mfq game=Farm@bbbbbb"]),
        (part(), part(digest="a" * 15 + "b"), ["mfq game=Farm@aaaaaa", "mfq game=Farm@aaaaaa (2)"]),
        (part(), part(earlier=["c" * 16]), ["mfq game=Farm@aaaaaa", "mfq game=Farm@cccccc+aaaaaa"]),
        (part(digest=None), part(digest=None), ["mfq game=Farm@0", "mfq game=Farm@1"]),
        ({}, part("near", role="neighbour function"), ["mfq", "mfq neighbour_function=near"]),
        (
            {"opponents": ["Bot"]} | part("Bot", role="opponent"),
            {},
            ["mfq opponents=\\[Bot\\]", "mfq opponents=\\[\\]"],
        ),
    ],
)
def test_which_runs_are_one_method(report, capsys, one, other, labels):
    write(0, **one)
    write(1, **other)
    assert [row[0] for row in report()] == labels
    assert capsys.readouterr().out.count("same_code=true") == ("@" in labels[0])


def test_the_keys_that_mappo_does_not_use_go_without_saying(report, trainer):
    for seed, algo in enumerate(["ac", "mappo"]):
        write(seed, algo=trainer(f"algo={algo}").config.model_dump(mode="json")["algo"])
    assert [row[0] for row in report()] == ["ac", "mappo"]


def test_same_code_ignores_digests_but_not_names(report, capsys):
    for seed, code in enumerate([part(), part(digest=None), part(digest="b", earlier=["a"]), part("Mine")]):
        write(seed, **code)
    assert [row[:2] for row in report("same_code=true")] == [["mfq game=Farm", "3"], ["mfq game=Mine", "1"]]
    assert "same_code" not in capsys.readouterr().out


def test_numbers_never_make_two_labels_equal():
    assert numbered(["a", "a (2)", "a", "a", "a (3)"]) == ["a", "a (2)", "a (3)", "a (4)", "a (3) (2)"]


@pytest.mark.parametrize(
    ("score", "keys", "on_the_way", "at_the_end"),
    [
        (0, {"games": 50}, 50, 50),
        (1, {"games": 50}, 50, 50),
        (0.5, {"games": 8}, 8, 8),
        (0, {}, 2, 20),
        (0, {"minutes": 1}, 2, 2),
        (0, {"steps": None}, 2, 2),
        (0, {"final_cycles": 0}, 2, 2),
        (0, {"finished": False}, 2, 2),
    ],
)
def test_seeds_that_agree_are_no_surer_than_their_games(report, score, keys, on_the_way, at_the_end):
    for seed in (0, 1):
        write(seed, score, **keys)
    report()
    rows = list(csv.DictReader(Path("out/curves.csv").read_text().splitlines()))
    scores = [row for row in rows if row["metric"] == "score/champion"]
    for row, games in zip(scores, (on_the_way, on_the_way, at_the_end), strict=True):
        wilson = binomtest(int(2 * games * score), 2 * games).proportion_ci(method="wilson")
        assert (float(row["low"]), float(row["high"])) == pytest.approx(wilson)
    assert (rows[0]["metric"], rows[0]["low"]) == ("lead/champion", "")  # here both seeds have the same


def test_a_narrow_interval_is_not_rounded_away_and_games_are_no_main_metric(report):
    for seed, score in enumerate([0, 0, 0.2, 0.8]):
        write(seed, score, games=1000, main=(), worlds=1 + seed // 2)
    label, seeds, _lead, score = report()[0]
    assert (label, seeds, score) == ("mfq worlds=1", "2", "0.0% (0.0 to 0.2)")


@pytest.mark.parametrize("score", [0, 1])
def test_a_score_that_never_moves_takes_no_panel(report, figures, score):
    write(1, score)
    report()
    assert [axes.get_ylabel() for axes in figures[0].axes] == ["Lead over champion"]
    assert figures[0].get_suptitle() == f"Score against champion: {score:.0%} in every report"


def test_a_flat_score_that_is_asked_for_has_the_whole_scale(report, figures):
    write(0)
    report("metrics=[score/champion,lead/champion]")
    assert figures[0].axes[0].get_ylim() == pytest.approx((0, 1), abs=0.03)
