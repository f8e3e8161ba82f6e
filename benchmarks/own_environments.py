"""mfrl's default beside Stable-Baselines3's PPO through SuperSuit, on PettingZoo's own environments.

Each run has one core for two minutes. It needs `pip install ".[benchmarks]"`, and resumes if stopped.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from importlib import import_module
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from joblib import Parallel, delayed

# The module, its options, and the games over which a return is a mean.
TASKS = {
    "pursuit": ("pettingzoo.sisl.pursuit_v6", {}, 16),
    "spread": ("mpe2.simple_spread_v4", {}, 200),
    "spread_continuous": ("mpe2.simple_spread_v4", {"continuous_actions": True}, 200),
    "zombies": ("pettingzoo.butterfly.knights_archers_zombies_v11", {}, 40),
}
SECONDS, COPIES, ROLLOUTS, SNAPSHOTS = 120, 8, (128, 2048), 2


def make(task):
    module, options, _ = TASKS[task]
    return import_module(module).parallel_env(**options)


def mean_return(task, act, begin=lambda env: None):
    """Of an agent, over the same games for every player."""
    env, returns = make(task), []
    for game in range(TASKS[task][2]):
        observations, _ = env.reset(seed=1000 + game)
        begin(env)
        totals = Counter()
        while env.agents:
            observations, rewards, *_ = env.step(act({agent: observations[agent] for agent in env.agents}))
            totals.update(rewards)
        returns.append(sum(totals.values()) / len(env.possible_agents))
    return float(np.mean(returns))


def at_random(task, _):
    space = (env := make(task)).action_space(env.possible_agents[0])
    space.seed(0)
    return mean_return(task, lambda observations: {agent: space.sample() for agent in observations})


def peer(task, _, seed, rollout):
    """The return of its sampled actions, and of its likeliest."""
    import supersuit
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.utils import set_random_seed

    env = supersuit.black_death_v3(make(task)) if task == "zombies" else make(task)
    env = supersuit.pettingzoo_env_to_vec_env_v1(env)
    env = supersuit.concat_vec_envs_v1(env, COPIES, num_cpus=1, base_class="stable_baselines3")
    set_random_seed(seed)
    model = PPO("MlpPolicy", env, learning_rate=1e-3, batch_size=256, n_steps=rollout, device="cpu")
    end = time.process_time() + SECONDS  # of the core itself; an update that is under way then may finish
    model.learn(10**12, ConvertCallback(lambda *_: time.process_time() < end))

    def act(observations, likeliest):
        actions, _ = model.predict(np.stack(list(observations.values())), deterministic=likeliest)
        return dict(zip(observations, actions, strict=True))

    return [mean_return(task, lambda seen, likeliest=likeliest: act(seen, likeliest)) for likeliest in (False, True)]


def ours(task, run, seed):
    """The return of each snapshot of one default run."""
    import mfrl

    module, options, _ = TASKS[task]
    keys = [f"env.id={module}", *(f"env.options.{key}={value}" for key, value in options.items())]
    keys += [f"seed={seed}", "workers=1", f"snapshots={SNAPSHOTS}", "final_cycles=0", f"run_dir={run}"]
    subprocess.run([sys.executable, "-m", "mfrl", "train", *keys], check=True, stdout=subprocess.DEVNULL)
    policies = map(mfrl.load_policy, sorted((run / "snapshots").iterdir(), key=lambda file: int(file.stem)))
    return [mean_return(task, policy, lambda env, policy=policy: policy.reset(env=env)) for policy in policies]


def measured(out, measure, task, *arguments):
    name = "-".join(map(str, [task, measure.__name__, *arguments]))
    if not (file := out / f"{name}.json").exists():
        file.write_text(json.dumps(measure(task, out / name, *arguments)))
    return json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--out", type=Path, default=Path("runs/own-environments"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument("--jobs", type=int, default=-1, help="runs side by side; by default, one per core")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    times = " | ".join(f"{SECONDS * (index + 1) // SNAPSHOTS} s" for index in range(SNAPSHOTS))
    print(f"| Task | Random | PPO, 128 | PPO, 2,048 | mfrl, {times} |\n" + "|---" * (4 + SNAPSHOTS) + "|")
    for task in options.tasks:
        jobs = [(ours, task, seed) for seed in options.seeds]
        jobs = [each for job in jobs for each in (job, *((peer, task, job[2], rollout) for rollout in ROLLOUTS))]
        chance, *results = Parallel(options.jobs)(
            delayed(measured)(options.out, *job) for job in [(at_random, task), *jobs]
        )
        curve, *peers = (np.mean(results[index :: 1 + len(ROLLOUTS)], 0) for index in range(1 + len(ROLLOUTS)))
        cells = [chance, *(ways.max() for ways in peers), *curve]
        print(f"| {task} | {' | '.join(f'{cell:.3g}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
