"""Each kind of agent of a trained run beside random play, with the other kinds random in both.

Usage: python benchmarks/own_environments.py RUN package.module [GAMES]
"""

import sys
from collections import Counter
from importlib import import_module

import numpy as np
import torch

import mfrl
from mfrl.envs.pettingzoo.spaces import sort_into_kinds


def returns(env, policy, trained, seed):
    """Each agent's return in one game, in which `policy` plays the agents in `trained`."""
    observations, infos = env.reset(seed=seed)
    policy.reset(env=env, seed=seed)
    for offset, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(seed * len(env.possible_agents) + offset)
    totals = Counter()
    while env.agents:
        actions = {agent: env.action_space(agent).sample() for agent in env.agents if agent not in trained}
        if trained:
            actions |= policy({agent: observations[agent] for agent in env.agents if agent in trained}, infos)
        observations, rewards, _, _, infos = env.step(actions)
        totals.update(rewards)
    return totals


def interval(games, agents):
    means = [np.mean([game[agent] for agent in agents]) for game in games]
    return f"{np.mean(means):.3f} ± {1.96 * np.std(means, ddof=1) / len(means) ** 0.5:.3f}"


if __name__ == "__main__":
    torch.set_num_threads(1)
    run, module, count = (*sys.argv[1:], 40)[:3]
    policy, module, seeds = mfrl.load_policy(run), import_module(module), range(1, int(count) + 1)
    policy.neighbours = getattr(module, "neighbours", None)
    env = module.parallel_env(**policy.description.env["options"] or {})
    kinds, kind_of = sort_into_kinds(env)
    random_games = [returns(env, policy, set(), seed) for seed in seeds]
    print("| Kind | Return at random | Trained |\n|---|---|---|")
    for index, kind in enumerate(kinds):
        own = {agent for agent in kind_of if kind_of[agent] == index}
        games = [returns(env, policy, own, seed) for seed in seeds]
        print(f"| {kind.name} | {interval(random_games, own)} | {interval(games, own)} |")
