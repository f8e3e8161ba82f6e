import json
import re
from pathlib import Path

import pytest
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mfrl.cli.solve import run
from mfrl.core.errors import InputError
from mfrl.games import make
from mfrl.solvers import solve
from mfrl.solvers.config import SolveSettings

MANUAL = Path(__file__).parents[2] / "docs" / "solve.md"


def composed(*overrides):
    with initialize_config_module("mfrl.conf", version_base="1.3"):
        return OmegaConf.to_container(compose("solve", list(overrides)), resolve=True)


def solved(directory, *overrides):
    run(composed(*overrides) | {"run_dir": str(directory)})
    return json.loads((directory / "solution.json").read_text())


def example(name, directory):
    """Save the manual's listing of the file `name`."""
    path = directory / name
    path.write_text(re.search(rf"```python\n(# {name}\n.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    return path


def test_the_manuals_finite_game_is_solved_from_the_command_line(tmp_path, capsys):
    solution = solved(tmp_path / "run", "game=custom", f"game.source='{example('roads.py', tmp_path)}'")
    assert capsys.readouterr().out.startswith("Converged")
    assert solution["converged"]
    assert solution["exploitability"] < 1e-12
    quick, middling, slow = solution["population"]
    assert quick > middling > slow > 0
    assert len(solution["policy"]) == 3


def test_the_manuals_continuous_game_has_one_answer_with_and_without_a_grid(tmp_path):
    game = make("custom", source=str(example("corridor.py", tmp_path)))
    brief = {"iterations": 300, "beta": 0.1, "check_every": 300, "tolerance": 0.3}
    neural = solve(game, evaluation={"name": "neural", "agents": 3000}, reward_model={"steps": 300}, **brief)
    exact = solve(game)
    assert exact.converged  # though the reward is in float32
    assert (neural.population - exact.population).cumsum(0).abs().mean() < 0.01  # Wasserstein on a line


@pytest.mark.parametrize("game", ["crowd", "crowd_2d"])
def test_a_short_run_fills_the_dashboard_and_says_that_it_has_not_converged(game, tmp_path, capsys):
    brief = "iterations=1", "reward_model.steps=2", "reward_model.populations=1", "game.n=8"
    solution = solved(tmp_path, f"game={game}", "evaluation=neural", *brief)
    assert "has not converged" in capsys.readouterr().err
    assert not solution["converged"]
    assert len(solution["points"]) == len(solution["population"])
    events = EventAccumulator(str(tmp_path)).Reload()
    assert set(events.Tags()["images"]) == {"solve/population", "solve/policy"}
    assert {"embedding/rank", "solve/population_change"} <= set(events.Tags()["scalars"])
    assert events.Scalars("solve/exploitability")[-1].value == pytest.approx(solution["exploitability"])
    assert all(f"`{tag}`" in MANUAL.read_text() for tag in events.Tags()["scalars"])


@pytest.mark.parametrize(
    "groups", [{}, {"evaluation": "sampled"}, {"evaluation": "neural"}, {"evaluation": "neural", "embedding": "random"}]
)
def test_python_has_the_command_lines_defaults(groups):
    values = composed(*(f"{group}={option}" for group, option in groups.items()))
    del values["game"], values["run_dir"]
    assert SolveSettings.from_values(values) == SolveSettings.from_overrides(groups)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("game.gamma=1", "gamma=1"),
        ("beta=0", "beta=0"),
        ("evaluation=sampled evaluation.method=mc", "evaluation.method='mc'"),
        ("evaluation=sampled evaluation.agents=1000000000000", "evaluation.agents=1000000000000"),
        ("evaluation=sampled solver=fictitious_play", "needs evaluation=exact"),
        ("evaluation=neural", "evaluation=neural needs continuous states"),
        ("embedding=moments", "embedding=moments needs continuous states"),
        ("schedule=theorem iterations=1", "schedule=theorem gives"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_run(overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        solved(tmp_path / "run", *overrides.split())
    assert not (tmp_path / "run").exists()
