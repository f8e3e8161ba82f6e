import math

import pytest
import torch

from mfrl.core.errors import InputError
from mfrl.games import ContinuousGame, FiniteGame, Population, make

STAY = [[[1.0, 0.0]], [[0.0, 1.0]]]


def finite(**changes):
    definition = {"states": 2, "actions": 1, "reward": [[0], [1]], "transitions": STAY, "gamma": 0.5, "lam": 1.0}
    return FiniteGame(**definition | changes)


def continuous(**changes):
    definition = {
        "dimensions": 1, "actions": 1, "gamma": 0.5, "lam": 1.0, "grid": 4,
        "reward": lambda states, population: states, "move": lambda states, actions, noise: states + 0.5,
    }  # fmt: skip
    return ContinuousGame(**definition | changes)


def test_beach_bar_rules():
    game = make("beach_bar")
    population = game.uniform_population()
    assert game.reward(population)[19].tolist() == pytest.approx([-1.25, -1.2, -1.25])  # 8 cells away, round the ring
    assert game.transitions(population)[19, 2, [19, 0, 1]].tolist() == pytest.approx([0.1, 0.8, 0.1])


def test_sis_rules():
    transitions = make("sis").transitions(torch.tensor([0.5, 0.5]))
    assert transitions[..., 1].flatten().tolist() == pytest.approx([0.41, 0.05, 0.7, 0.7])


def test_crowd_reward_follows_the_chord_kernel():
    def kernel(distance, width):
        return math.exp(-((math.sin(math.pi * distance) / math.pi) ** 2) / (2 * width**2))

    staying = kernel(0.05 - 0.25, 0.1) + 0.8 * kernel(0.05 - 0.65, 0.1) - 2 * kernel(0.1, 0.06)
    reward = make("crowd").reward(torch.tensor([[0.05]]), Population(torch.tensor([[0.95]]), torch.ones(1)))
    assert reward[0].tolist() == pytest.approx([staying - 0.05, staying, staying - 0.05], abs=1e-5)


@pytest.mark.parametrize(("name", "n"), [("crowd", 100), ("crowd_2d", 16)])
def test_crowds_grid_model_agrees_with_its_simulator(name, n):
    game = make(name, n=n, noise=0.1)
    weights = torch.rand(len(game.points), generator=torch.Generator().manual_seed(0)).double().softmax(0)
    torch.testing.assert_close(game.grid_reward(weights).float(), ContinuousGame.grid_reward(game, weights))
    difference = game.grid_transitions(None) - ContinuousGame.grid_transitions(game, None)
    assert difference.abs().max() < 0.005


@pytest.mark.parametrize(("periodic", "arrivals"), [(True, [2, 3, 0, 1]), (False, [2, 3, 3, 3])])
def test_moves_wrap_round_or_stop_at_the_wall(periodic, arrivals):
    game = continuous(periodic=periodic).on_grid
    assert game.transitions(game.uniform_population())[:, 0].argmax(-1).tolist() == arrivals


def test_coupled_moves_see_the_population():
    def to_the_mean(states, actions, noise, population):
        return (population.weights @ population.points).expand_as(states)

    game = continuous(move=to_the_mean, coupled_moves=True).on_grid
    assert game.transitions(torch.eye(4)[1])[:, 0, 1].tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: finite(gamma=1.0), r"gamma=1.0 should be in \[0, 1\)"),
        (lambda: finite(gamma=-0.1), "gamma=-0.1"),
        (lambda: finite(gamma=math.nan), "gamma=nan"),
        (lambda: finite(lam=0), "lam=0"),
        (lambda: finite(states=0), "states=0"),
        (lambda: finite(transitions=[[[1, 0]], [[0.5, 0.4]]]), "from state 1 by action 0 sum to 0.9"),
        (lambda: finite(transitions=lambda _: [[[1.5, -0.5]], [[0, 1]]]), "to state 1 is negative"),
        (lambda: finite(reward=[[0], [math.inf]]), r"reward is not finite at index \[1, 0\]"),
        (lambda: finite(reward=[0, 1]), r"shape \(2, 1\), not \(2,\)"),
        (lambda: finite(reward=lambda _: None), "array of numbers"),
        (lambda: finite(reward=lambda mu: mu.log()[:, None]).reward(torch.eye(2)[0]), "not finite"),
        (lambda: continuous(move=lambda states, actions, noise: states / 0).on_grid, "move is not finite"),
        (lambda: continuous(grid=1000, dimensions=3), "memory"),
        (lambda: make("beach"), "one of beach_bar"),
        (lambda: make("beach_bar", bar=20), "game.bar=20"),
        (lambda: make("beach_bar", slip=0.6), "game.slip=0.6"),
        (lambda: make("sis", contagion=3), "game.contagion=3"),
        (lambda: make("sis", noise=1), "unknown key game.noise"),
        (lambda: make("crowd", heights=[1.0]), "game.heights"),
        (lambda: make("custom", source="absent.py"), "no such file"),
        (lambda: make("custom", source="math"), "should set `game`"),
    ],
)
def test_an_invalid_game_is_refused_with_its_cause(build, message):
    with pytest.raises(InputError, match=message):
        build()
