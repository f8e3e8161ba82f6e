import json
import math

import pytest
import torch
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

import mfrl
from mfrl.envs import InputError, make, squeeze_v0

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def payoff(total, mu=400, sigma=200):
    return total * math.exp(-(((total - mu) / sigma) ** 2))


def summing_to(total, agents):
    return (total // agents + (torch.arange(agents) < total % agents))[None]


@pytest.mark.parametrize("device", DEVICES)
def test_everyone_earns_g(device):
    squeeze = make("squeeze", agents=100, device=device)
    for total, expected in ((445, 423.03), (400, 400), (0, 0), (200, 200 / math.e)):
        reward = squeeze.step(summing_to(total, 100).to(device))[0]
        assert reward[0].tolist() == pytest.approx([expected] * 100, abs=0.005)
        assert float(squeeze.metrics()["play/mean_reward"][0]) == pytest.approx(expected, abs=0.005)


def test_the_logarithm_survives_where_g_underflows():
    actions = summing_to(4500, 1000)
    assert not make("squeeze", agents=1000).step(actions)[0].any()
    assert make("squeeze", agents=1000, signal="log").step(actions)[0][0, 0] == pytest.approx(math.log(payoff(4500)))


@pytest.mark.parametrize("device", DEVICES)
def test_the_marginal_signal_by_hand(device):
    actions = summing_to(350, 100).to(device)  # fours, then threes; a group is 10 agents
    reward = make("squeeze", agents=100, signal="marginal", device=device).step(actions)[0]
    expected = [math.asinh(20 * math.log(payoff(total) / payoff(350))) for total in (355, 345)]
    assert reward[0, [0, 99]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("total", [0, 1, 250, 650, 4500, 8999, 9000])
def test_the_marginal_signal_is_finite_and_points_to_the_peak(total):
    actions = summing_to(total, 1000)
    reward = make("squeeze", agents=1000, signal="marginal").step(actions)[0][0]
    assert reward.isfinite().all()
    if total % 1000:
        assert (reward[0] > reward[-1]) == (total < 445)  # the first agent took the larger action


def test_the_mean_action_is_everyone_elses(neighbours_of):
    squeeze = make("squeeze", agents=3)
    squeeze.step(torch.tensor([[2, 2, 9]]))
    assert neighbours_of(squeeze)[0][:, [2, 9]].tolist() == [[1, 1], [1, 1], [2, 0]]
    assert neighbours_of(squeeze, [0, 1, 1])[0, 0].tolist() == [0, 2] + [0] * 8


def test_intentions_are_the_actions_chosen_so_far(neighbours_of):
    seen = neighbours_of(make("squeeze", agents=4), [3, -1, 3, 7], form="intentions", waves=2)[0]
    assert seen[:, [3, 7]].tolist() == [[1, 1], [2, 1], [1, 1], [2, 0]] and seen.sum() == 9


def test_each_neighbour_is_one_of_the_others_with_its_action(neighbours_of):
    seen = neighbours_of(make("squeeze", agents=3), [4, 5, 6], form="features", most=3)[0]
    assert seen[..., 0].tolist() == [[1, 1, 0]] * 3 and not seen[:, 2].any()
    assert seen[:, :2, 2:].argmax(2).tolist() == [[5, 6], [6, 4], [4, 5]]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pettingzoo_api_and_the_views_true_reward():
    parallel_api_test(squeeze_v0.parallel_env(agents=5, max_cycles=5))
    parallel_seed_test(lambda: squeeze_v0.parallel_env(agents=5, max_cycles=5))
    api_test(squeeze_v0.env(agents=5, max_cycles=5), 10)
    env = squeeze_v0.parallel_env(agents=100, render_mode="rgb_array")
    env.reset()
    assert set(env.step(dict.fromkeys(env.agents, 4))[1].values()) == {400}
    assert env.render().shape == (240, 400, 3)


@pytest.mark.parametrize("options", [{"agents": 0}, {"sigma": 0}, {"mu": math.nan}])
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=f"env.{next(iter(options))}"):
        make("squeeze", **options)


@pytest.mark.parametrize("algo", ["mfq", "mfac"])
def test_learners_find_the_peak_from_where_g_underflows(algo, tmp_path):
    settings = "env.agents=300", "env.mu=150", "env.sigma=80"
    mfrl.train("squeeze", *settings, algo=algo, cycles=500, worlds=1, run_dir=tmp_path)
    best = max(payoff(total, 150, 80) for total in range(2701))
    assert 0.95 * best < json.loads((tmp_path / "summary.json").read_text())["mean_reward"] <= best
