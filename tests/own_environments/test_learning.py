"""One easy game, written in the ways that people write theirs. Chance earns a third."""

import json
import time
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import mfrl
from mfrl.models.normalisers import RewardNormaliser, RunningMoments
from mfrl.runs.files import load_tensors

ONE_HOT = np.eye(3, dtype=np.float32)


def in_the_corner(shape, sign):
    image = np.zeros(shape, np.float32)
    image[-1, -1 - sign] = 1
    return image


def spoiling(action):
    named = int(action[0])
    action += 1
    return named


def obeying(action):
    assert action[1] == 1
    return action[0]


FORMS = {
    "last row": {"sees": Box(0, 1, (20, 20, 1)), "show": partial(in_the_corner, (20, 20, 1))},
    "last frame": {"sees": Box(0, 1, (8, 20, 20)), "show": partial(in_the_corner, (8, 20, 20))},
    "offset": {"offset": -100},
    "large rewards": {"scale": 1000},
    "tiny rewards": {"scale": 1e-4},
    "huge observations": {"sees": Box(-np.inf, np.inf, (3,)), "show": lambda sign: 5e4 + 1e4 * ONE_HOT[sign]},
    "edits the action": {"does": MultiDiscrete([3]), "read": spoiling},
    "tuple": {"does": Tuple([Discrete(3), Discrete(2)]), "read": lambda action: action[0]},
    "many parts": {"does": MultiDiscrete([3, 5, 5]), "read": lambda action: action[0]},
    "a mask for each part": {
        "sees": Dict(observation=Box(0, 1, (3,)), action_mask=Tuple([MultiBinary(3), MultiBinary(2)])),
        "show": lambda sign: {"observation": ONE_HOT[sign], "action_mask": (np.int8([1, 1, 1]), np.int8([0, 1]))},
        "does": MultiDiscrete([3, 2]),
        "read": obeying,
    },
    "a mask outside the space": {"show": lambda sign: {"observation": ONE_HOT[sign], "action_mask": np.ones(3)}},
}
CONTINUOUS = {"does": Box(-0.5, 2.5, (1,)), "read": lambda action: round(float(action[0]))}


def train(env, tmp_path, *overrides, steps=5000, workers=1, **keys):
    return mfrl.train(env, *overrides, steps=steps, workers=workers, final_cycles=0, run_dir=tmp_path, **keys)


@pytest.mark.parametrize(
    ("algo", "forms"),
    [
        ("mfac", "last row, offset, many parts"),
        ("mfq", "huge observations, large rewards, tuple"),
        ("mfac", "a mask outside the space, tiny rewards, edits the action"),
        ("mfq", "a mask for each part, offset"),
        *(pytest.param(algo, form, marks=pytest.mark.slow) for form in FORMS for algo in ("mfac", "mfq")),
    ],
)
def test_it_is_learned_with_default_settings(signs, share_right, tmp_path, algo, forms):
    env = partial(signs, **{key: value for form in forms.split(", ") for key, value in FORMS[form].items()})
    assert share_right(train(env, tmp_path, algo=algo), env()) > 0.9


def test_continuous_actions_are_learned_by_an_actor_critic_alone(signs, share_right, tmp_path):
    env = partial(signs, **CONTINUOUS)
    with pytest.raises(mfrl.InputError, match="use algo=mfac"):
        train(env, tmp_path, algo="mfq")
    assert share_right(train(env, tmp_path, steps=40_000), env()) > 0.9


def test_the_mean_field_of_continuous_actions_is_their_mean(signs):
    worlds = mfrl.envs.make("pettingzoo", parallel_env=partial(signs, **CONTINUOUS))
    worlds.play(torch.tensor([[[0.5], [-1.0], [0.2], [7.0]]]))  # the last is cut off at the bound
    field = worlds.observer(mfrl.envs.Neighbourhood()).observe(worlds).neighbours(torch.arange(4))
    assert field[:, 0].tolist() == pytest.approx([0.2 / 3, 1.7 / 3, 0.5 / 3, -0.3 / 3], abs=1e-6)


def test_a_space_that_exists_only_after_reset(signs, share_right, tmp_path):
    class Late(signs):
        def action_space(self, agent):
            return self.late

        def reset(self, seed=None, options=None):
            self.late = self.does
            return super().reset(seed)

    assert share_right(train(Late, tmp_path, steps=2000), Late()) > 0.9


def test_kinds_are_matched_by_name_in_any_order(signs, share_right, tmp_path):
    policy, env = train(partial(signs, names="aabb"), tmp_path), signs(names="aabb")
    env.possible_agents.reverse()
    assert share_right(policy, env) > 0.9
    with pytest.raises(mfrl.InputError, match="was trained for a"):
        policy.reset(env=signs(names="aacc"))


@pytest.mark.parametrize(("offset", "leaves"), [(5, False), (-5, True)])
def test_where_agents_can_die_an_offset_keeps_its_meaning(signs, tmp_path, offset, leaves):
    class Exit(signs):
        def step(self, actions):
            observations, rewards, _, cut, infos = super().step(actions)
            gone = {agent: action == 0 for agent, action in actions.items()}
            self.agents = [agent for agent in self.agents if not gone[agent]]
            return observations, dict.fromkeys(rewards, offset), gone, cut, infos

    policy, env = train(Exit, tmp_path, steps=8000), Exit()
    observations, _ = env.reset(seed=0)
    policy.reset(env=env)
    assert abs(np.mean([[action == 0 for action in policy(observations).values()] for _ in range(20)]) - leaves) < 0.15


def test_a_temperature_that_is_set_is_in_units_of_reward(signs, share_right, tmp_path):
    env = partial(signs, scale=100)
    policy = train(env, tmp_path, "algo.temperature={start:100,end:100}", "algo.discount=0", algo="mfq")
    assert share_right(policy, env()) == pytest.approx(np.e / (np.e + 2), abs=0.09)


def test_statistics_agree_across_workers_and_are_saved(signs, tmp_path):
    policy = train(partial(signs, offset=-100), tmp_path, steps=2000, workers=2)
    saved = load_tensors(tmp_path / "checkpoint.safetensors")[0]
    names = [name[2:] for name in saved if name.startswith(("0/learner0.rewards", "0/learner0.observations"))]
    assert len(names) > 10 and all(torch.equal(saved[f"0/{name}"], saved[f"1/{name}"]) for name in names)
    assert policy.weights["0.rewards.per_step"] == pytest.approx(-99.6, abs=0.3)


def test_statistics_resume_exactly(trainer):
    one, other = trainer("algo=mfq", "algo.normalise=true"), trainer("algo=mfq", "algo.normalise=true", "seed=1")
    one.config = other.config = one.config.model_copy(update={"steps": 10**6})
    for _ in range(3):
        one.iterate(time.perf_counter())
    other.restore({name: tensor.clone() for name, tensor in one.state().items()}, vars(one.progress))
    for built in (one, other) * 3:
        built.iterate(time.perf_counter())
    torch.testing.assert_close(one.state(), other.state(), atol=0, rtol=0)


def test_running_moments_are_those_of_all_rows():
    rows, moments = 1e4 + torch.randn(100, 3, generator=torch.Generator().manual_seed(0)).double(), RunningMoments(3)
    for part in rows.split([1, 0, 70, 29]):
        moments.update(part, lambda _: None)
    torch.testing.assert_close((moments.mean, moments.variance), (rows.mean(0), rows.var(0, correction=0)))


def test_normalised_rewards_keep_the_order_of_lives_of_any_length():
    normaliser, age = RewardNormaliser(0.9), torch.tensor([0, 1, 0, 1, 2, 3])
    normaliser.update(torch.full((6,), -7.0), torch.tensor([0, 1, 0, 0, 0, 1]).bool(), age, lambda _: None)
    for length in (1, 2, 9):
        learned = normaliser(torch.full((length,), -7.0), torch.arange(length) == length - 1)
        value = normaliser.in_reward_units((learned * 0.9 ** torch.arange(length)).sum())
        assert value == pytest.approx(-7 * (1 - 0.9**length) / 0.1, rel=1e-4)


def test_the_final_report_of_a_slow_game_is_short_and_shows_progress(signs, tmp_path, monkeypatch, capsys):
    class Counted(signs):
        steps = 0

        def step(self, actions):
            Counted.steps += 1
            return super().step(actions)

    monkeypatch.setattr("mfrl.training.reports.allowance", lambda _: 0)
    monkeypatch.setattr("mfrl.runs.display.QUIET_SECONDS", 0)
    mfrl.train(Counted, cycles=20, worlds=1, final_cycles=1000, run_dir=tmp_path)
    assert Counted.steps < 30 and "Final report: step" in capsys.readouterr().out
    assert "a_reward" in json.loads((tmp_path / "summary.json").read_text())


@pytest.mark.parametrize(("keys", "discount"), [([], 0.95), (["algo.discount=0.98"], 0.98)])
def test_the_actor_critic_looks_as_far_as_games_last_and_may_half_trust_their_ends(trainer, keys, discount):
    keys = [*keys, "algo.bootstrap=0.5"]
    built = trainer("env.id=mfrl.envs.squeeze_v0", "env.options={agents:2,max_cycles:3}", *keys, base=["worlds=1"])
    learner, fields = built.learners[0], built.learners[0].buffer.fields
    built.actor.roll_out(5, lambda *_: False)
    learner.take_statistics(5, lambda _: None)
    learner.time_limits.values.copy_(torch.tensor([-9, 4]))
    fields["value"][2:4] = torch.tensor([[1.0], [5.0]])  # the last step of a game, and the state that it left
    learner.draw(torch.arange(2), 2, built.random)
    reward = learner.buffer.take("reward", torch.tensor([4]))
    assert fields["advantage"][2, 0] == pytest.approx(float(reward) + discount * 2 - 1, abs=1e-5)


@pytest.mark.parametrize(("keys", "expected"), [([], [0.8, 0.9, 0.95]), (["algo.gae_lambda=0.97"], [0.97] * 3)])
def test_advantages_sum_over_more_steps_in_longer_games(trainer, keys, expected):
    (learner,) = trainer("env.id=mfrl.envs.squeeze_v0", "env.options={agents:2}", *keys, base=["worlds=1"]).learners
    for life, gae_lambda in zip((3, 100, 900), expected, strict=True):
        learner.model.rewards.oldest.fill_(life - 1)
        assert learner.present_gae_lambda() == pytest.approx(gae_lambda)
