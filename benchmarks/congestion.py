"""A congestion game for PettingZoo. Each day every driver picks a road, and pays its load times its slowness."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

SLOWNESS, DAYS = np.array([1.0, 1.0, 2.0, 2.0]), 20


class Congestion(ParallelEnv):
    """With 12 drivers, the best is 4, 4, 2 and 2 on the roads, at which each pays 1/3."""

    def __init__(self, drivers=12):
        self.possible_agents = [f"driver_{index}" for index in range(drivers)]

    def observation_space(self, agent):
        return Box(1, 2, SLOWNESS.shape)

    def action_space(self, agent):
        return Discrete(len(SLOWNESS))

    def weather(self):
        self.slowness = self.random.permutation(SLOWNESS).astype(np.float32)
        return dict.fromkeys(self.possible_agents, self.slowness)

    def reset(self, seed=None, options=None):
        self.agents, self.day, self.random = self.possible_agents[:], 0, np.random.default_rng(seed)
        return self.weather(), {}

    def step(self, actions):
        cost = np.bincount(list(actions.values()), minlength=len(SLOWNESS)) * self.slowness / len(actions)
        self.day += 1
        self.agents = self.agents * (self.day < DAYS)
        rewards = {agent: -cost[road] for agent, road in actions.items()}
        return self.weather(), rewards, dict.fromkeys(actions, False), dict.fromkeys(actions, not self.agents), {}


parallel_env = Congestion
