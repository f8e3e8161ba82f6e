import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv


class Signs(ParallelEnv):
    """Four agents are each shown one of three signs, and earn 1 for naming it. The options restate that game."""

    metadata, render_mode = {}, None

    def __init__(self, sees=None, show=None, does=None, read=int, scale=1, offset=0, names="aaaa", **more):
        self.possible_agents = [f"{name}_{index}" for index, name in enumerate(names)]
        self.sees, self.show = sees or Box(0, 1, (3,)), show or np.eye(3, dtype=np.float32).__getitem__
        self.does, self.read, self.scale, self.offset = Discrete(3) if does is None else does, read, scale, offset
        vars(self).update(more)

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def deal(self):
        self.signs = {agent: int(self.random.integers(3)) for agent in sorted(self.possible_agents)}
        return {agent: self.show(sign) for agent, sign in self.signs.items()}

    def reset(self, seed=None, options=None):
        self.agents, self.random, self.time = list(self.possible_agents), np.random.default_rng(seed), 0
        return self.deal(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents, self.time = self.agents, self.time + 1
        # Agents called b are paid for the next sign.
        right = {a: self.read(actions[a]) == (self.signs[a] + a.startswith("b")) % 3 for a in agents}
        self.agents = agents if self.time < 20 else []
        rewards = {agent: self.offset + self.scale * right[agent] for agent in agents}
        return self.deal(), rewards, dict.fromkeys(agents, False), dict.fromkeys(agents, not self.agents), {}

    def render(self):
        return np.full((30, 40, 3), 10 * self.time, np.uint8)


@pytest.fixture
def signs():
    return Signs


@pytest.fixture
def share_right():
    def play(policy, env):
        paid = []
        for game in range(4):
            observations, infos = env.reset(seed=game)
            policy.reset(env=env, seed=game)
            while env.agents:
                observations, rewards, *_, infos = env.step(policy(observations, infos))
                paid += rewards.values()
        return (np.mean(paid) - env.offset) / env.scale

    return play
