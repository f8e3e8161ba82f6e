"""The PettingZoo views beside MAgent2's, on one core. Rates are per second; steps are agent-steps."""

from importlib import import_module
from itertools import cycle

from common import side_by_side

# isort: split
import numpy as np

DRAWS = np.random.default_rng(0).integers(9 * 21 * 25, size=10_007).tolist()


def started(env):
    env.reset(seed=1)
    inner = env.unwrapped
    if hasattr(inner, "handles"):  # MAgent2 counts its teams before it places them
        inner.team_sizes = [inner.env.get_num(handle) for handle in inner.handles]
    return env


def random_actions(env):
    draws = cycle(DRAWS)
    return cycle([{a: next(draws) % int(env.action_space(a).n) for a in env.possible_agents} for _ in range(23)])


def step(module, **options):
    env = started(module.parallel_env(**options))
    actions = random_actions(env)

    def work():
        if not env.agents:
            started(env)
        return len(env.step(next(actions))[0])

    return work


def reset(module, **options):
    env = module.parallel_env(**options)
    return lambda: bool(env.reset())


def state(module, **options):
    env = started(module.parallel_env(**options))
    return lambda: env.state().ndim // 3


def aec_step(module, **options):
    env = started(module.env(**options))
    actions = random_actions(env)

    def work():
        if not env.agents:
            started(env)
        chosen, acted = next(actions), 0
        for agent in env.agent_iter(len(env.agents)):
            _, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else chosen[agent])
            acted += 1
        return acted

    return work


CASES = [
    *(("battle_v4", call, {"map_size": size}) for call in (step, reset, state, aec_step) for size in (16, 45, 200)),
    ("battle_v4", step, {"map_size": 45, "minimap_mode": True}),
    ("battle_v4", step, {"map_size": 45, "minimap_mode": True, "extra_features": True}),
    ("battle_v4", step, {"map_size": 16, "minimap_mode": True, "extra_features": True}),
    *((name, call, {}) for name in ("battlefield_v5", "combined_arms_v6") for call in (step, reset, state, aec_step)),
]

if __name__ == "__main__":
    print("| Scenario | Call | Options | mfrl | MAgent2 | Ratio |\n|---|---|---|---|---|---|")
    for name, call, options in CASES:
        modules = import_module(f"mfrl.envs.{name}"), import_module(f"magent2.environments.{name}")
        ours, theirs = side_by_side(*(call(module, **options) for module in modules), rounds=3, seconds=0.15)
        shown = ", ".join(key if value is True else f"map {value}" for key, value in options.items())
        print(f"| {name} | {call.__name__} | {shown} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f} |", flush=True)
