"""`evaluate` and `render` on a user's environment."""

import json
import sys
from pathlib import Path
from types import ModuleType

import pytest
from PIL import Image

import mfrl


@pytest.fixture
def game(cli, signs, monkeypatch):
    """A module `signs`, with two kinds of agent, and a player that suits the first."""
    module = ModuleType("signs")
    module.parallel_env = lambda names="aabb", **options: signs(names=names, **options)
    module.literal = lambda observations: {agent: int(seen.argmax()) for agent, seen in observations.items()}
    module.wild = lambda observations: dict.fromkeys(observations, 3)
    monkeypatch.setitem(sys.modules, "signs", module)
    return module


def returns():
    return json.loads(Path("out/results.json").read_text())["returns"]


def test_each_kinds_return_beside_random_play(game, cli, capsys):
    cli("evaluate", "env.id=signs", "players=[signs:literal]", "games=20", "out=out")
    literal, chance = returns()["signs:literal"], returns()["random"]
    assert (literal["a"]["mean"], literal["b"]["mean"]) == (20, 0)
    assert chance["a"]["low"] < 20 / 3 < chance["a"]["high"] < 8 and "95% interval" in capsys.readouterr().out


def test_a_run_plays_one_kind_with_its_own_options_and_needs_its_module_named(game, cli, refusal):
    cli("train", "env.id=signs", "env.options={scale:2}", "steps=12000", "workers=1", "run_dir=run", "final_cycles=0")
    assert "add env.id=signs" in refusal("evaluate", "players=[run,random]")
    cli("evaluate", "env.id=signs", "players=[run]", "kinds.a=signs:literal", "games=3", "out=out")
    assert returns()["run"]["a"]["mean"] == 40 and returns()["run"]["b"]["mean"] > 30
    cli("render", "env.id=signs", "players=[run,random]", "pixels=200")
    film = Image.open("game.gif")
    assert (film.n_frames, film.size) == (21, (200, 150))


def test_from_python_and_as_an_opponent(game):
    policy = mfrl.train(game.parallel_env, opponents=[game.literal], steps=500, final_cycles=0)
    results = mfrl.evaluate([policy, game.literal], env=game.parallel_env, games=2)
    assert list(results["returns"]) == ["mfac", "<lambda>", "random"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("players=[signs:wild]", "action 3 for a_0"),
        ("kinds.c=random", "the kinds of agent here are a, b"),
        ("players=[rush]", "rush cannot play a PettingZoo environment"),
        ("players=[champion]", "trained on env=battle"),
    ],
)
def test_bad_input(game, refusal, override, message):
    assert message in refusal("evaluate", "env.id=signs", override, "out=out")
    assert not Path("out").exists()
