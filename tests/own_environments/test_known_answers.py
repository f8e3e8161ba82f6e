"""Small games whose best policy and return are known: time limits, absences, and games of unlike lengths."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import mfrl
from mfrl.envs import Outcome, Scene, Worlds
from mfrl.learners.actor_critic import neglect
from mfrl.runs.history import History

slow = partial(pytest.param, marks=pytest.mark.slow)


class Shift(ParallelEnv):
    """Workers with two actions, whose game is cut off after `steps`. `work` gives a reward, and whether one quits."""

    def __init__(self, steps, workers=4, **terms):
        self.steps, self.terms = steps, terms
        self.possible_agents = [f"worker_{index}" for index in range(workers)]

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (2,))

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.time, self.marked, self.agents = 0, set(), list(self.possible_agents)
        self.limit = np.random.default_rng(seed).choice(np.atleast_1d(self.steps))
        return {agent: np.float32(self.view(agent)) for agent in self.agents}, {}

    def step(self, actions):
        results = {agent: self.work(agent, action) for agent, action in actions.items()}
        self.time += 1
        quits = {agent: quit for agent, (_, quit) in results.items()}
        self.agents = [agent for agent in actions if not quits[agent] and self.time < self.limit]
        cut = {agent: not quits[agent] and self.time == self.limit for agent in actions}
        seen = {agent: np.float32(self.view(agent)) for agent in actions}
        return seen, {agent: reward for agent, (reward, _) in results.items()}, quits, cut, {}


class Severance(Shift):
    """The clock is in view. Two workers may quit at once for `sum`. Staying pays 0.1 a step, and 0.9 at last."""

    def view(self, agent):
        return [self.time, self.time == 0 and agent < "worker_2"]

    def work(self, agent, action):
        if self.view(agent)[1] and action == 0:
            return self.terms["sum"], True
        return 0.1 * action + 0.9 * (self.time == self.limit - 1), False


class Course(Shift):
    """No clock is in view. A course costs `fee`, and then pays 1 a step: more than the fee, but not within a game."""

    def view(self, agent):
        return [agent in self.marked, 1]

    def work(self, agent, action):
        if agent in self.marked:
            return 1, False
        self.marked |= {agent} if action else set()
        return -self.terms["fee"] * action, False


class Wage(Shift):
    def view(self, agent):
        return [0, 1]

    def work(self, agent, action):
        return 1, False


class Errand(Shift):
    """worker_0 may pay 1 at the start, is out of `agents` for steps 2 to 4, and then earns 5 at the time `paid_at`."""

    def view(self, agent):
        return [self.time, agent == "worker_0" and 1 + (agent in self.marked)]

    def step(self, actions):
        buys = self.time == 0 and actions["worker_0"] == 1
        self.marked |= {"worker_0"} if buys else set()
        self.time += 1
        over = self.time == self.limit
        self.agents = self.possible_agents[2 <= self.time <= 4 :] * (not over)
        rewards = dict.fromkeys(actions, 0) | {
            "worker_0": 5 * len(self.marked) * (self.time == self.terms["paid_at"]) - buys
        }
        seen = {agent: np.float32(self.view(agent)) for agent in {*actions, *self.agents}}
        return seen, rewards, dict.fromkeys(actions, over), {}, {}


def first_actions(game, tmp_path, **keys):
    """The share of action 1 in each worker's first step."""
    policy, env = mfrl.train(game, workers=1, final_cycles=0, run_dir=tmp_path, **keys), game()
    observations, _ = env.reset(seed=0)
    policy.reset(env=env)
    return policy, np.mean([list(policy(observations).values()) for _ in range(50)], 0)


@pytest.mark.parametrize(
    ("algo", "steps", "severance", "quits"),
    [("mfq", 5, 20, True), slow("il", 9, 4, True), ("mfq", [3, 4], 0.3, False), ("mfac", 5, 3, True)],
)
def test_a_limit_that_agents_see_coming_ends_their_returns(tmp_path, algo, steps, severance, quits):
    game = partial(Severance, steps, 8, sum=severance)
    policy, stays = first_actions(game, tmp_path, algo=algo, steps=40_000)
    assert stays[:2] == pytest.approx(1 - quits, abs=0.1)

    worlds = mfrl.envs.make("pettingzoo", parallel_env=game)
    observer = worlds.observer(policy.neighbourhood)
    (model,) = policy.models(observer.spec)
    values = model.in_reward_units(model(observer.observe(worlds).inputs(torch.arange(8))).value)
    assert values[0].item() == pytest.approx(max(severance, 1.2), abs=0.5) and values[2:].max() < 3


@pytest.mark.parametrize(("algo", "steps", "fee"), [("mfac", 3, 6), slow("ac", 4, 9), ("mfq", 3, 6), slow("il", 2, 3)])
def test_a_limit_that_they_do_not_see_ends_no_return(tmp_path, algo, steps, fee):
    assert first_actions(partial(Course, steps, fee=fee), tmp_path, algo=algo, steps=50_000)[1].min() > 0.9


def test_a_value_stays_within_what_the_rewards_could_sum_to(trainer):
    built = trainer("env.id=mfrl.envs.squeeze_v0", "env.options={agents:2,max_cycles:3}", "algo=il", base=["worlds=1"])
    learner, fields = built.learners[0], built.learners[0].buffer.fields
    built.actor.roll_out(4, lambda *_: False)
    fields["reward"][:3], fields["terminated"][1, 0] = torch.tensor([[1.0, -2], [70, 0], [0, 0]]), True
    learner.take_statistics(4, lambda _: None)
    bounds = learner.model.in_reward_units(learner.bounded(torch.tensor([-1e9, 1e9])))
    assert bounds.tolist() == pytest.approx([-2 / 0.05, 70], rel=1e-4)


@pytest.mark.parametrize(("algo", "steps", "paid_at"), [slow("mfac", 7, 7), ("mfq", 7, 4), ("mfac", 4, 4)])
def test_an_agent_that_is_away_is_not_dead(tmp_path, algo, steps, paid_at):
    """It is paid after it comes back, while it is away, or in a game that ends without it."""
    assert first_actions(partial(Errand, steps, 2, paid_at=paid_at), tmp_path, algo=algo, steps=20_000)[1][0] > 0.9


def test_every_mean_over_games_has_the_long_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("mfrl.training.reports.FINAL_SECONDS", 600)
    mfrl.train(partial(Wage, [2, 100], 1), cycles=40, worlds=50, final_cycles=30, run_dir=tmp_path / "final")
    assert json.loads((tmp_path / "final/summary.json").read_text())["worker_return"] == pytest.approx(51, abs=20)
    mfrl.train(
        partial(Wage, [2, 100], 1), steps=16_000, worlds=50, final_cycles=0, algo="il", run_dir=tmp_path / "curve"
    )
    curve = History.read(tmp_path / "curve").series()["worker_return"][:, 1]
    assert len(curve) and curve == pytest.approx(51, abs=20)


def test_games_that_do_not_end_in_time_give_no_figure_and_the_reason(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mfrl.training.reports.FINAL_SECONDS", 0.05)
    mfrl.train(partial(Wage, [2, 10**9]), cycles=5, final_cycles=10, run_dir=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert "worker_return" not in summary and summary["worker_reward"] == 1
    assert "worker return: not measured, since some games had not ended" in capsys.readouterr().out


@mfrl.register("hourglasses")
class Hourglasses(Worlds):
    """Each world's games last 2 steps and 50 in turn. One metric counts a game once, and one while it is finished."""

    def __init__(self, settings, worlds, device, seed):
        super().__init__(settings, worlds, device, seed)
        self.team, self.action_counts = torch.zeros(1, dtype=torch.int64), torch.tensor([2])
        self.alive, self.finished = torch.ones(worlds, 1, dtype=torch.bool), torch.zeros(worlds, dtype=torch.bool)
        self.time, self.limit, self.ended = (
            torch.zeros(worlds),
            torch.tensor([2, 50]).repeat(worlds)[:worlds],
            self.finished,
        )

    def scene(self):
        mask = self.alive[..., None].expand(-1, -1, 2)
        return Scene(self.alive[..., None].float(), mask, self.blank_actions(), self.alive, self.acting)

    def play(self, actions, order=None):
        self.time += ~self.finished
        self.ended = ~self.finished & (self.time == self.limit)
        self.finished = self.finished | self.ended
        return Outcome(torch.zeros(self.alive.shape), ~self.alive)

    def restart(self, which):
        self.time[which], self.limit[which], self.finished = 0, 52 - self.limit[which], self.finished & ~which

    def state_dict(self):
        return {"time": self.time}

    def metrics(self):
        flags = {"play/once": self.ended, "play/while": self.finished}
        return {name: ((self.time * flag).sum(), flag.sum()) for name, flag in flags.items()}


def test_so_does_the_final_report_of_a_users_worlds(tmp_path):
    mfrl.train("hourglasses", cycles=1, worlds=2, final_cycles=3, run_dir=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["once"] == summary["while"] == pytest.approx((2 + 50 + 50) / 3)


def test_the_floor_counts_only_actions_that_the_whole_batch_neglects():
    policy, uniform = torch.tensor([0.49, 0.49, 0.02]), torch.full((3,), 1 / 3)
    assert neglect(policy, uniform, torch.tensor(0.6)) == pytest.approx(np.log(0.2 / 0.02) / 3)
    assert neglect(policy, uniform, torch.tensor(0.05)) == 0


def test_a_policy_that_was_trained_with_masks_in_infos_asks_for_them(signs, tmp_path):
    class Masked(signs):
        def reset(self, seed=None, options=None):
            return super().reset(seed)[0], {agent: {"action_mask": np.int8([0, 1, 0])} for agent in self.agents}

    mfrl.train(Masked, cycles=2, final_cycles=0, run_dir=tmp_path)
    policy, env = mfrl.load_policy(tmp_path), Masked()
    observations, infos = env.reset()
    policy.reset(env=env)
    with pytest.raises(mfrl.InputError, match=r"policy\(observations, infos\)"):
        policy(observations)
    assert set(policy(observations, infos).values()) == {1}
