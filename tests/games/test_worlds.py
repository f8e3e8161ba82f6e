"""`env=game`: the worlds beside the limit game, what learners seek there, and the reports."""

import json
import math
from pathlib import Path

import pytest
import torch
from pettingzoo.test import parallel_api_test

import mfrl
from mfrl import games
from mfrl.core.errors import InputError
from mfrl.envs import game_v0, make
from mfrl.games import CommonNoise, HorizonGame
from mfrl.solvers import estimate_exploitability, exploitability, load

SMALL = ["worlds=2", "env.agents=13", "batch_size=16", "network.hidden=[8]", "cycles=12", "workers=1"]
GO_TO = torch.eye(2).expand(2, 2, 2)  # action a leads to state a
OWN = """
import torch
from mfrl.games import HorizonGame
game = HorizonGame(
    states=2, actions=2, horizon=2, initial=[1, 0], transitions=torch.eye(2).expand(2, 2, 2),
    reward=lambda t, occupancy: -{price} * occupancy,
)
"""


def summary():
    return json.loads(Path("run/summary.json").read_text())


def test_agents_are_paid_among_their_own_shares_and_end_with_the_horizon():
    game = HorizonGame(
        states=2, actions=2, horizon=1, populations=2, initial=[[1, 0], [1, 0]], transitions=GO_TO,
        starts=lambda count: torch.tensor([1.0, 0]).expand(count, 2, 2),
        reward=lambda t, occupancy: (1 + t) * (occupancy + 10 * occupancy.flip(0)),
    )  # fmt: skip
    worlds, actions = make("game", game=game, agents=5), torch.tensor([[0, 1, 0, 1, 1]])
    # Population 0 takes actions 0, 0 and 1. Population 1 takes 1 and 1.
    paid = torch.tensor([[2 / 3, 1 + 10 / 3, 2 / 3, 1 + 10 / 3, 1 / 3 + 10]])
    reward, terminated = worlds.play(actions)
    assert torch.allclose(reward, paid) and not terminated.any() and torch.equal(worlds.state, actions)
    reward, terminated = worlds.play(actions)
    assert torch.allclose(reward, 2 * paid) and terminated.all() and worlds.finished.all()
    assert not worlds.play(actions).reward.any()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_many_agents_follow_the_rules_in_worlds_at_different_times(device):
    def transitions(t, occupancy, shock):
        chance = (0.1 * t + 0.3 * shock + 0.4 * occupancy[0].sum()).cpu()
        return torch.stack([1 - chance, chance]).expand(2, 2, 2)

    noise = CommonNoise(initial=[0.5, 0.5], transitions=[[0, 1], [1, 0]])
    game = HorizonGame(
        states=2, actions=2, horizon=3, initial=[1, 0], reward=torch.zeros(2, 2), transitions=transitions, noise=noise
    )
    worlds = make("game", 8, device, game=game, agents=20_000)
    worlds.play(worlds.blank_actions())
    worlds.restart(torch.arange(8, device=device) < 4)
    shock, times = worlds.shock.clone(), worlds.cycle.clone()
    due = 0.1 * times + 0.3 * shock + 0.4 * worlds.shares()[:, 0, 0]
    worlds.play(worlds.blank_actions())
    assert times.tolist() == [0] * 4 + [1] * 4 and torch.equal(worlds.shock, 1 - shock)
    assert (worlds.shares()[:, 0, 1] - due).abs().max() < 0.015


@pytest.mark.parametrize("algo", ["mfq", "mffp", pytest.param("mfac", marks=pytest.mark.slow)])
def test_a_learner_seeks_the_games_entropy_and_discount(cli, algo):
    """State 0 pays 1, and state 1 bars an action, which costs it the entropy of a free choice."""
    game = HorizonGame(
        states=2, actions=2, horizon=1, initial=[1, 0], reward=[[1, 1], [0, 0]], transitions=GO_TO, lam=0.5, gamma=0.5,
        allowed=[[True, True], [False, True]], starts=lambda count: torch.tensor([1.0, 0]).expand(count, 2),
    )  # fmt: skip
    mfrl.train(game, "env.agents=64", algo=algo, worlds=4, batch_size=256, steps=80_000, run_dir="run")
    gap = 0.5 * (1 + 0.5 * math.log(2))
    chances = load("run")([1.0, 0], 0)
    assert chances[0, 0] == pytest.approx(1 / (1 + math.exp(-gap / 0.5)), abs=0.03) and chances[1, 0] == 0


@pytest.mark.parametrize(
    ("name", "options", "keys"),
    [
        ("ring", {"n": 6, "horizon": 3}, "algo=mffp"),
        ("closing_bar", {"n": 4, "horizon": 2}, "algo=mfq"),
        ("predator_prey", {"n": 3, "horizon": 2}, "self_play.shared=false"),
    ],
)
def test_the_summary_has_the_exact_exploitability_of_the_policy_that_plays(cli, name, options, keys):
    chosen = f"env.game={name}", f"env.options={options}".replace("'", "")
    policy = mfrl.train("game", *SMALL, keys, *chosen, run_dir="run")
    game, limit = games.make(name, **options), load("run")
    assert summary()["exploitability_from_initial"] == pytest.approx(
        exploitability(game, lambda *arguments: limit(*arguments)), rel=1e-4
    )
    assert summary()["exploitability"] > 0 and json.loads(Path("run/reports.json").read_text())["main"]

    worlds, policy = make("game", game=game, agents=40), policy.as_greedy()
    view = game_v0.parallel_env(game, agents=40)
    observations, _ = view.reset(seed=0)
    worlds.state.copy_(view.world.state)
    table = limit(worlds.shares().view(game.shape[:-1]), 0, *([0] if game.noise else [])).flatten(0, -2)
    likeliest = table.argmax(1)[worlds.place]
    policy.reset(env=view)
    assert policy.player(worlds)(worlds.alive).tolist() == likeliest.tolist() == [[*policy(observations).values()]]


def test_past_the_limit_of_paths_the_figure_is_named_an_estimate(cli, monkeypatch):
    monkeypatch.setattr("mfrl.solvers.horizon.paths.MOST_PATHS", 3)
    monkeypatch.setattr("mfrl.solvers.master.held_out.HELD_OUT", 4)
    game = games.make("closing_bar", n=4, horizon=2)
    mfrl.train(game, *SMALL, run_dir="run")
    assert "exploitability" not in summary()
    assert summary()["estimated_exploitability_from_initial"] == pytest.approx(
        estimate_exploitability(game, load("run"))
    )


def test_a_report_takes_each_game_as_a_task_in_which_less_is_better(cli):
    for name in ("ring", "closing_bar"):
        for algo in ("ac", "il"):
            chosen = f"env.game={name}", "env.options={n:3,horizon:1}"
            mfrl.train("game", *SMALL, *chosen, algo=algo, run_dir=f"runs/{name}-{algo}")
    cli("report", "runs=[runs]", "out=out")
    written = "".join(page.read_text() for page in Path("out").glob("*.md"))
    assert all(f"{name}: exploitability (lower is better)" in written for name in ("ring", "closing_bar"))


def test_a_twin_is_blind_to_the_population(cli):
    mfrl.train("game", *SMALL, "algo=ac", run_dir="run")
    here, there = load("run")(torch.eye(32)[[0, 9]], 2)
    assert torch.equal(here, there)


def test_a_run_resumes_exactly():
    assert "A run resumes exactly." in mfrl.check("game", "env.game=closing_bar", "env.agents=16", "algo=mffp")


def test_a_users_game_is_imported_only_when_named_and_must_not_change(cli, refusal, monkeypatch):
    Path("own_game.py").write_text(OWN.format(price=1))
    cli("train", "env=game", "env.id=own_game.py", *SMALL, "run_dir=run")
    assert "if you trust that" in refusal("train", "resume=run", "cycles=24")
    cli("train", "resume=run", "env.id=own_game.py", "cycles=24")
    assert summary()["cycles"] == 24 and load("run")([1, 0], 0).shape == (2, 2)
    exec(OWN.format(price=2), edited := {})
    monkeypatch.setattr("own_game.game", edited["game"])
    assert "is not what run was trained with" in refusal("train", "resume=run", "env.id=own_game.py", "cycles=36")


def test_a_game_from_python_resumes_when_it_is_given_again(cli):
    game = games.make("ring", n=4, horizon=2)
    mfrl.train(game, *SMALL, run_dir="run")
    mfrl.train(game, resume="run", cycles=24)
    with pytest.raises(InputError, match="is not what run was trained with"):
        mfrl.train(games.make("ring", n=4, horizon=2, aversion=1), resume="run", cycles=36)


def test_a_game_of_mfglib_trains(cli):
    env = pytest.importorskip("mfglib.env").Environment.susceptible_infected(T=3)
    mfrl.train(env, *SMALL, run_dir="run")
    assert summary()["exploitability_from_initial"] == pytest.approx(
        exploitability(games.from_mfglib(env), load("run")), rel=1e-4
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("algo.mean_field.kind=intention", "such as one with waves"),
        ("algo.mean_field.kind=action", "no neighbours"),
        ("network.memory=8", "a network with memory"),
        ("algo=qmix", "a team's reward"),
        ("self_play.past_share=0.5", "past selves"),
        ("algo.discount=0.9", "the game's gamma"),
        ("env.game=sis", "one of ring"),
        ("env.game=predator_prey env.agents=2", "3 populations"),
        ("env.options={n:5000}", "4,096 states at most"),
        ("env.options={name:custom,source:this}", "is no parameter"),
        ("env.options={m:3}", "env.options.m"),
    ],
)
def test_what_cannot_apply_is_refused_before_anything_is_written(refusal, keys, cause):
    assert cause in refusal("train", "env=game", "run_dir=run", *keys.split()) and not Path("run").exists()


def test_the_pettingzoo_view():
    view = game_v0.parallel_env("closing_bar", agents=4)
    parallel_api_test(view, 30)
    observations, infos = view.reset(options={"initial": torch.eye(16)[0]})
    assert observations["agent_3"].tolist() == [0, 0, 0, 0] and infos["agent_3"]["action_mask"].tolist() == [0, 1, 1]
    assert view.state()[0] == 1 and view.frame().shape == (400, 400, 3)
    with pytest.raises(InputError, match="bars it in state 0"):
        view.step(dict.fromkeys(view.agents, 0))
