"""The PettingZoo views: against MAgent2, against the API's own tests, and against what users report of others."""

import copy
import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from pettingzoo import test as conformance
from pettingzoo.test.state_test import state_test

import mfrl.envs
from mfrl.envs import InputError, Scenario, Unit, battle_v4, battlefield_v5, combined_arms_v6
from mfrl.envs.battle.parallel import BattleEnv
from mfrl.players.bots import Rush

SMALLEST = {"battle_v4": 16, "battlefield_v5": 46, "combined_arms_v6": 16}
REWARDS = {"step_reward": -0.3, "dead_penalty": -2, "attack_penalty": 0.15, "attack_opponent_reward": -1.5}
STAY, UP = 6, 2


def brawl(env, random):
    """Actions that bring on a fight: close in or strike at random."""
    rush = Rush(env.battle, torch.Generator().manual_seed(int(random.integers(1000))))(env.battle.alive)[0].tolist()
    chosen = dict(zip(env.possible_agents, rush, strict=True))
    return {a: chosen[a] if random.random() < 0.8 else int(random.integers(env.action_space(a).n)) for a in env.agents}


def stay(env):
    return dict.fromkeys(env.agents, STAY)


@pytest.mark.parametrize("name", SMALLEST)
@pytest.mark.parametrize(
    ("growth", "options"),
    [
        (0, {}),
        (7, {"minimap_mode": True}),
        (2, {"extra_features": True}),
        (13, {"minimap_mode": True, "extra_features": True, **REWARDS}),
    ],
)
def test_the_same_games_as_magent2(name, growth, options):
    options = {"map_size": SMALLEST[name] + growth, "max_cycles": 40, **options}
    theirs = importlib.import_module(f"magent2.environments.{name}").parallel_env(**options)
    ours = getattr(mfrl.envs, name).parallel_env(rules="magent2", **options)
    assert ours.possible_agents == theirs.possible_agents
    assert (ours.action_spaces, ours.observation_spaces) == (theirs.action_spaces, theirs.observation_spaces)
    assert ours.state_space == theirs.state_space
    np.testing.assert_allclose(*(list(env.reset(seed=growth)[0].values())[-1] for env in (ours, theirs)), atol=1e-6)
    theirs.team_sizes = ours.team_sizes  # MAgent2 counts its teams before it places them
    random = np.random.default_rng(0)
    while theirs.agents:
        actions = brawl(ours, random)
        got, expected = ours.step(actions), theirs.step(actions)
        assert got[2:] == expected[2:]
        assert got[1] == pytest.approx(expected[1], abs=1e-5)
        assert ours.agents == theirs.agents
        for agent in theirs.agents:
            assert np.abs(got[0][agent] - expected[0][agent]).max() < 1e-5
        if theirs.agents:
            assert np.abs(ours.state() - theirs.state()).max() < 1e-5
    assert sum(ours.team_sizes) < len(ours.possible_agents) or name == "battlefield_v5"  # its walls stop `rush`


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SMALLEST)
def test_pettingzoos_own_tests(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    module, options = getattr(mfrl.envs, name), {"map_size": SMALLEST[name], "max_cycles": 20}
    conformance.api_test(module.env(**options), 100)
    conformance.parallel_api_test(module.parallel_env(**options), 30)
    conformance.seed_test(lambda: module.env(**options), 20)
    conformance.parallel_seed_test(lambda: module.parallel_env(**options), 20)
    state_test(module.env(**options), module.parallel_env(**options), 3)
    conformance.render_test(lambda render_mode: module.env(render_mode=render_mode, **options))


@pytest.mark.filterwarnings("ignore")
def test_a_rollout_with_deaths_through_torchrl():
    from torchrl.envs import PettingZooWrapper

    inner, random = battle_v4.parallel_env(map_size=16, max_cycles=30), np.random.default_rng(0)
    env = PettingZooWrapper(inner, use_mask=True, categorical_actions=True, done_on_any=False)

    def policy(step):
        actions = brawl(inner, random)
        for group, agents in env.group_map.items():
            step[group, "action"] = (
                env.full_action_spec[group, "action"].zero().new_tensor([actions.get(a, 0) for a in agents])
            )
        return step

    rollout = env.rollout(70, policy, trust_policy=True, break_when_any_done=False)
    assert rollout["next", "done"].sum() >= 2
    assert not rollout["red", "mask"].all()


def test_a_rollout_with_deaths_through_supersuit():
    import supersuit

    inner, random = battle_v4.parallel_env(map_size=16, max_cycles=30), np.random.default_rng(0)
    env = supersuit.pettingzoo_env_to_vec_env_v1(supersuit.black_death_v3(inner))
    env.reset(seed=0)
    restarts = dead = 0
    for _ in range(70):
        actions = brawl(inner, random)
        observations, *_ = env.step(np.array([actions.get(agent, 0) for agent in inner.possible_agents]))
        restarts, dead = restarts + (inner.frames == 0), dead + (~observations.any((1, 2, 3))).sum()
    assert restarts >= 2
    assert dead > 0
    copies = supersuit.concat_vec_envs_v1(env, 2, base_class="gymnasium")
    assert copies.reset(seed=1)[0].shape == (2 * inner.max_num_agents, 13, 13, 5)


def test_reset_returns_observations_and_infos():
    env = battle_v4.parallel_env(map_size=16)
    observations, infos = env.reset(seed=1)
    assert list(observations) == list(infos) == env.possible_agents


def test_team_sizes():
    assert battle_v4.parallel_env(team_sizes=(20, 40)).possible_agents[19:21] == ["red_19", "blue_0"]
    assert len(battle_v4.env(map_size=16, team_sizes=(8, 8)).possible_agents) == 16


def test_actions_reach_the_agent_named_from_the_first_step_and_after_a_death():
    env = battle_v4.parallel_env(map_size=16)
    env.reset()
    blue = env.state()[..., 3]
    env.step({agent: UP if agent.startswith("red") else STAY for agent in env.agents})
    assert (env.state()[..., 3] == blue).all()

    state = env.battle.state
    state.health[0, 0], state.cell[0, -1] = 1, state.cell[0, 0] + 1
    _, rewards, terminated, *_ = env.step(stay(env) | {env.agents[-1]: 16})
    assert terminated["red_0"]
    assert rewards[env.agents[-1]] == pytest.approx(4.895)
    before = state.cell.clone()
    env.step(stay(env) | {"red_1": UP, "red_0": None})
    assert (state.cell != before).nonzero().tolist() == [[0, 1]]


@pytest.mark.parametrize("module", [battle_v4, battlefield_v5, combined_arms_v6])
@pytest.mark.parametrize("rewards", [{}, REWARDS, {"rewards": "paper"}])
def test_observations_lie_in_their_space_and_are_never_overwritten(module, rewards):
    size = 46 if module is battlefield_v5 else 16
    env = module.parallel_env(size, 40, minimap_mode=True, extra_features=True, **rewards)
    first, _ = env.reset(seed=0)
    kept, random = copy.deepcopy(first), np.random.default_rng(0)
    while env.agents:
        observations, *_ = env.step(brawl(env, random))
        assert all(env.observation_space(agent).contains(view) for agent, view in observations.items())
        assert env.state_space.contains(env.state())
    assert all((first[agent] == kept[agent]).all() for agent in kept)


@pytest.mark.parametrize("bad", [21, -1, 7.9, None, "3", 2**70, np.float32(2.5), np.nan, [1, 2]])
def test_a_bad_action_names_the_agent_and_changes_nothing(bad):
    env, turn_by_turn = battle_v4.parallel_env(map_size=16), battle_v4.env(map_size=16)
    env.reset()
    turn_by_turn.reset()
    before = env.state()
    with pytest.raises(InputError, match=r"for blue_2: .* 0 to 20"):
        env.step(dict.fromkeys(env.agents, UP) | {"blue_2": bad})
    assert env.frames == 0
    assert (env.state() == before).all()
    with pytest.raises(InputError, match="for red_0"):
        turn_by_turn.step(bad)
    assert turn_by_turn.agent_selection == "red_0"


@pytest.mark.parametrize("whole", [2.0, np.float32(2), np.array([2.0]), torch.tensor(2.0)])
def test_a_whole_number_is_an_action_whatever_its_type(whole):
    env, turn_by_turn = battle_v4.parallel_env(map_size=16), battle_v4.env(map_size=16)
    env.reset()
    turn_by_turn.reset()
    turn_by_turn.step(whole)
    env.step(dict.fromkeys(env.agents, whole))
    assert env.snapshot().mean_actions["red"][2] == 1


def test_a_snapshot_has_positions_health_and_mean_actions():
    env = BattleEnv(Scenario("placed", deploy=lambda _: [[(5, 5), (9, 2)], [(6, 5)]]))
    env.reset()
    assert not env.snapshot().mean_actions["red"].any()
    env.step({"red_0": 17, "red_1": UP, "blue_0": STAY})
    positions, health, mean_actions = env.snapshot()
    assert positions == {"red_0": (5, 5), "red_1": (9, 1), "blue_0": (6, 5)}
    assert health == pytest.approx({"red_0": 10, "red_1": 10, "blue_0": 8.1})
    assert mean_actions["red"][[UP, 17]].tolist() == [0.5, 0.5] and mean_actions["blue"][STAY] == 1
    for form in (env, battle_v4.env()):
        with pytest.raises(AttributeError, match=r"env\.unwrapped\.snapshot\(\)"):
            _ = form.unwrapped.env


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"rewards": print}, "register a Reward"), ({"units": Unit()}, "list of Unit"), ({"walls": [(1, 2)]}, "function")],
)
def test_a_bad_scenario_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Scenario("mine", **options)


def test_other_misuse_is_named():
    env = battle_v4.parallel_env(map_size=16, max_cycles=1)
    with pytest.raises(InputError, match="before reset"):
        env.step(stay(env))
    env.reset()
    with pytest.raises(InputError, match="green_0"):
        env.step(stay(env) | {"green_0": 1})
    with pytest.raises(InputError, match="no action came for red_0"):
        env.step(dict.fromkeys(env.agents[1:], STAY))
    env.step({agent: np.array(STAY) for agent in env.agents})
    with pytest.raises(InputError, match="after the end"):
        env.step({"red_0": STAY})
    assert env.step({}) == ({},) * 5  # once, which SuperSuit needs
    with pytest.raises(InputError, match="after the end"):
        env.step({})
    for options in (
        {"max_cycles": 0},
        {"render_mode": "ascii"},
        {"rules": "just"},
        {"seed": -1},
        {"step_rewrd": 1},
        {"view": "magent2"},
    ):
        with pytest.raises(InputError, match=next(iter(options))):
            battle_v4.parallel_env(**options)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("rules", ["fair", "magent2"])
def test_a_copy_goes_on_identically(duplicate, rules):
    env, random = battle_v4.parallel_env(map_size=30, rules=rules, extra_features=True), np.random.default_rng(0)
    env.reset()
    for _ in range(20):
        env.step(brawl(env, random))
    twin = duplicate(env)
    assert twin.frames == 20
    while env.agents and env.frames < 30:
        actions = brawl(env, random)
        assert env.step(actions)[1:] == twin.step(actions)[1:]
        assert (env.state() == twin.state()).all()


def test_importing_an_environment_loads_no_training_tools():
    code = "import sys; from mfrl.envs import battle_v4; sys.exit(bool({'hydra', 'tensorboard'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
