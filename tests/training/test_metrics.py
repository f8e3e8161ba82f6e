"""Every logged figure against a count made apart from it. The learners' are in learners/test_losses.py."""

import json
import time
from pathlib import Path
from statistics import mean

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mfrl
from mfrl.envs import make
from mfrl.evaluation.arena import Arena
from mfrl.players.base import PLAYERS
from mfrl.training.metrics import Window
from mfrl.training.reports import FIRST_START


def test_per_game_figures_are_means_over_a_game_of_each_world_chosen_before_it_began(trainer, monkeypatch):
    built = trainer("env.max_cycles=30", "env.scatter=0.9", "self_play.rivals=[rush]", "self_play.past_share=1")
    worlds, play, games, finished, steps = built.worlds, built.worlds.play, [[] for _ in range(4)], [], []
    given, counts = {}, [True] * 4

    def noted(*arguments):
        before = worlds.acting.sum(1).tolist()
        outcome = play(*arguments)
        for world, game in enumerate(games):
            if before[world]:
                counts[world] = counts[world] if game else world not in given
                game.append((before[world], float(outcome.reward[world].sum())))
                steps.append(game[-1])
        for world, game in enumerate(games):
            if game and worlds.finished[world]:
                agents, deaths = game[0][0], game[0][0] - int(worlds.alive[world].sum())
                if counts[world]:
                    given[world] = len(game), deaths, agents, sum(reward for _, reward in game)
                game.clear()
        if len(given) == 4:
            finished.extend(given.values())
            given.clear()
        return outcome

    monkeypatch.setattr(worlds, "play", noted)
    checked, window = 0, Window(built.means)
    for _ in range(40):  # windows far shorter than a game
        built.iterate(time.perf_counter())
        logged = {name: value for name, value in window.read().items() if name.startswith("play/")}
        expected = {"play/reward_per_step": sum(reward for _, reward in steps) / sum(agents for agents, _ in steps)}
        if finished:
            lengths, deaths, agents, rewards = zip(*finished, strict=True)
            expected |= {"play/game_length": mean(lengths), "play/kills_per_game": mean(deaths)}
            expected["play/return"], checked = sum(rewards) / sum(agents), checked + len(finished)
        assert logged == pytest.approx(expected, rel=1e-4, abs=1e-5)
        finished.clear()
        steps.clear()
    assert built.progress.games > checked > 10


def test_a_return_is_per_agent_where_agents_take_turns(trainer):
    built = trainer("env=ising", "env.size=4", "env.max_cycles=4", "algo.rollout=4", "worlds=3", base=[])
    built.iterate(time.perf_counter())
    logged = Window(built.means, from_start=True).read()
    assert logged["play/return"] == pytest.approx(2 * logged["play/reward_per_step"])  # two turns each
    assert logged["play/game_length"] == 4


def test_a_learners_figures_are_means_over_its_updates(trainer, monkeypatch):
    built, losses = trainer("algo=mfq", "algo.learner=q", "batch_size=40"), []
    loss = type(built.learners[0]).loss

    def noted(*arguments):
        result = loss(*arguments)
        losses.append(result[0].item())
        return result

    monkeypatch.setattr(type(built.learners[0]), "loss", noted)
    for _ in range(5):
        built.iterate(time.perf_counter())
    logged = Window(built.means, from_start=True).read()
    assert logged["learner/critic_loss"] == logged["learner/loss"] == pytest.approx(mean(losses))
    assert built.progress.updates == len(losses)


def test_the_dashboards_rates_schedules_and_reports(cli, tiny, monkeypatch):
    monkeypatch.setattr("mfrl.training.monitor.LOG_SECONDS", 0)
    schedules = "algo.learning_rate={start:0.01,end:0.002}", "algo.temperature={start:1,end:0.01}"
    cli("train", *tiny, *schedules, "algo=mfq", "workers=1", "steps=2000", "run_dir=run", "final_cycles=20")
    events, summary = EventAccumulator("run").Reload(), json.loads(Path("run/summary.json").read_text())

    def logged(tag):
        return [event.value for event in events.Scalars(tag)]

    steps = torch.tensor([0] + [event.step for event in events.Scalars("time/learn")])
    spent = steps[:-1] / 2000  # as each iteration began
    assert logged("schedule/learning_rate") == pytest.approx((0.01 - 0.008 * spent).tolist())
    assert logged("schedule/temperature") == pytest.approx((0.01**spent).tolist(), rel=1e-5)
    seconds = steps.diff() / torch.tensor(logged("time/agent_steps_per_second"))
    assert (steps[-1], seconds.sum()) == (summary["agent_steps"], pytest.approx(summary["train_seconds"], rel=1e-4))
    phases = [tag for tag in events.Tags()["scalars"] if tag.startswith("time/") and "per_second" not in tag]
    assert sum(logged(tag)[-1] for tag in phases) == pytest.approx(1)

    arena = Arena({"name": "battle", "map_size": 16, "max_cycles": 20, "jitter": 4})
    start = FIRST_START + summary["updates"]
    for bot in ("random", "hold", "rush"):
        own, other = zip(*arena.match(mfrl.load_policy("run").join, PLAYERS[bot], 20, start).tolist(), strict=True)
        wins = [ours - theirs >= 5 or (ours and not theirs) for ours, theirs in zip(own, other, strict=True)]
        reported = [summary[f"{name}/{bot}"] for name in ("win_rate", "survivors", "survivors_of_bot")]
        assert reported == pytest.approx([mean(map(bool, wins)), mean(own), mean(other)])


def test_a_finished_world_adds_nothing_to_a_repeated_games_figures():
    ising = make("ising", worlds=2, size=2, max_cycles=1, turns="together")
    ising.play(torch.tensor([[1, 1, 1, 1], [1, 1, 1, 0]]))
    assert ising.metrics()["play/order_parameter"] == (1.5, 2)
    ising.restart(torch.tensor([False, True]))
    ising.play(torch.tensor([[1, 1, 1, 1], [1, 0, 0, 0]]))
    assert ising.metrics()["play/order_parameter"] == (0.5, 1)
