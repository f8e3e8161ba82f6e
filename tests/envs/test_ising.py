import copy
import itertools
import json

import pytest
import torch
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

import mfrl
from mfrl.envs import InputError, ising_v0, make
from mfrl.envs.observers import Neighbourhood

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def neighbours(agent, size):
    y, x = divmod(agent, size)
    return [(y + dy) % size * size + (x + dx) % size for dy, dx in ((-1, 0), (1, 0), (0, -1), (0, 1))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_rewards_and_turns_follow_the_rules(size, device):
    ising, random = make("ising", worlds=2, size=size, device=device), torch.Generator().manual_seed(size)
    turns_taken = 0
    for _ in range(6):
        before, acting = ising.last_action.tolist(), ising.acting.tolist()
        turns_taken = turns_taken + ising.acting.long()
        actions = torch.randint(2, (2, size * size), generator=random)
        reward, terminated, _ = ising.step(actions.to(device))
        assert not terminated.any()
        for world, agent in itertools.product(range(2), range(size * size)):
            spins, around = [2 * action - 1 for action in ising.last_action[world].tolist()], neighbours(agent, size)
            if acting[world][agent]:
                assert not any(acting[world][other] for other in around)
                assert spins[agent] == 2 * actions[world, agent] - 1
                assert reward[world, agent] == 0.5 * spins[agent] * sum(spins[other] for other in around)
            else:
                assert (ising.last_action[world, agent], reward[world, agent]) == (before[world][agent], 0)
    assert turns_taken.unique().tolist() == [2 if size % 2 else 3]


def test_none_to_four_neighbours_up_give_five_mean_actions(neighbours_of):
    ising = make("ising", worlds=5, size=4)
    ising.last_action.zero_()
    for up in range(5):
        ising.last_action[up, neighbours(5, 4)[:up]] = 1
    assert neighbours_of(ising)[:, 5].tolist() == [[4, 0], [3, 1], [2, 2], [1, 3], [0, 4]]
    assert neighbours_of(ising, over="army")[3, 5].tolist() == [12, 3]
    assert ising.order_parameter().tolist() == [1, 14 / 16, 12 / 16, 10 / 16, 8 / 16]


def test_known_rewards_are_those_paid(neighbours_of):
    ising = make("ising", worlds=8)
    known = ising.observer(Neighbourhood()).known_rewards()
    table = {
        (*row,): paid
        for *row, paid in torch.column_stack([known.inputs.neighbours, known.choice, known.reward]).tolist()
    }
    counts, acting = neighbours_of(ising), ising.acting
    actions = torch.randint(2, (8, 400), generator=torch.Generator().manual_seed(0))
    rows = torch.column_stack([counts[acting], actions[acting], ising.step(actions)[0][acting]]).tolist()
    assert {(*row,): paid for *row, paid in rows} == table


def test_games_start_at_random_and_a_finished_world_stands_still():
    ising = make("ising", worlds=3, max_cycles=1, turns="together")
    first = ising.last_action.clone()
    assert (ising.order_parameter() < 0.2).all() and not first[0].equal(first[1])
    ising.play(torch.ones_like(first))
    assert ising.finished.all() and not ising.play(torch.zeros_like(first)).reward.any()
    ising.restart(torch.tensor([True, False, False]))
    assert ising.last_action[1:].all() and not ising.last_action[0].equal(first[0])
    assert ising.order_parameter()[0] < 0.2 and ising.finished.tolist() == [False, True, True]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pettingzoo_api():
    parallel_api_test(ising_v0.parallel_env(size=3, max_cycles=5))
    parallel_seed_test(lambda: ising_v0.parallel_env(size=3, max_cycles=5))
    api_test(ising_v0.env(size=3, max_cycles=5), 10)


def test_the_view_shows_turns_and_copies_itself():
    env = ising_v0.parallel_env(size=4, render_mode="rgb_array")
    env.reset(seed=1)
    everyone_up = dict.fromkeys(env.agents, 1)
    env.step(everyone_up)
    twin = copy.deepcopy(env)
    observations, rewards, *_ = env.step(everyone_up)
    assert (rewards["spin_0"], rewards["spin_1"]) == (0, 2) and twin.step(everyone_up)[1] == rewards
    assert observations["spin_0"].tolist() == [1] * 6 and observations["spin_1"].tolist() == [0] + [1] * 5
    assert env.render().shape == (400, 400, 3)
    with pytest.raises(InputError, match="spin_3"):
        env.step(everyone_up | {"spin_3": 2})


@pytest.mark.parametrize("options", [{"size": 1}, {"temperature": 0}, {"turns": "random"}, {"size": 2.5}])
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=f"env.{next(iter(options))}"):
        make("ising", **options)


@pytest.mark.parametrize("algo", ["mfq", "mfac"])
def test_the_learned_policy_has_the_exact_order_parameter_of_a_small_torus(algo, tmp_path):
    size, temperature = 3, 1.6
    spins = torch.tensor(list(itertools.product((-1.0, 1.0), repeat=size * size)))
    around = torch.tensor([neighbours(agent, size) for agent in range(size * size)])
    energy = -0.5 * (spins * spins[:, around].sum(2)).sum(1) / 2  # each bond once
    exact = float((-energy / temperature).softmax(0) @ spins.mean(1).abs())

    settings = f"env.size={size}", f"env.temperature={temperature}", "algo.reuse=1"
    mfrl.train("ising", *settings, algo=algo, cycles=800, worlds=120, run_dir=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["order_parameter"] == pytest.approx(exact, abs=0.02)
    assert summary["q_error"] < 0.1 and summary["cycles"] == 800
