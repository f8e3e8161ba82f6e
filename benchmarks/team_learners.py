"""Our MAPPO and QMIX beside BenchMARL's, with the same agent-steps on one core. Run it with `make team-benchmark`.

Each of the peer's settings is tried on one seed, and the best runs on the others. It resumes if stopped.
"""

import argparse
import io
import json
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import common  # noqa: F401 (it holds the process to one thread)

# isort: split
import benchmarl_peer
import gymnasium
import numpy as np
from joblib import Parallel, delayed

import mfrl
from mfrl.envs.pettingzoo.tuples import TupleEnv

GAMES, TUNING_SEED = 500, 0
PEER_SETTINGS = {
    "mappo": [
        {"lr": lr, "on_policy_n_minibatch_iters": 10, "on_policy_minibatch_size": 400, "gamma": 0.95}
        for lr in (3e-4, 1e-3)
    ],
    # With a discount of 0.95, its QMIX ends worse than random play.
    "qmix": [
        {"lr": 1e-3, "off_policy_n_optimizer_steps": 100, "polyak_tau": 0.02, "gamma": gamma} for gamma in (0.7, 0.8)
    ],
}


def spread():
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env()


def foraging():
    return TupleEnv(gymnasium.make("lbforaging:Foraging-8x8-2p-2f-v3", disable_env_checker=True))


class WithState(TupleEnv):
    """The peer's critic and mixer get all the observations side by side, as is usual where there is no state."""

    def __init__(self):
        super().__init__(foraging().env)
        self.state_space = gymnasium.spaces.flatten_space(self.env.observation_space)

    def by_agent(self, values, what):
        if what == "the observations":
            self._state = np.concatenate(values)
        return super().by_agent(values, what)

    def state(self):
        return self._state


TASKS = {"spread": (spread, spread), "foraging": (foraging, WithState)}  # as we take it, and as the peer does


def mean_return(env, act, begin=lambda: None):
    """Of an agent, over the same games for every player."""
    totals = Counter()
    for game in range(GAMES):
        observations, _ = env.reset(seed=1000 + game)
        begin()
        while env.agents:
            observations, rewards, *_ = env.step(act({agent: observations[agent] for agent in env.agents}))
            totals.update(rewards)
    return float(sum(totals.values()) / len(env.possible_agents) / GAMES)


def ours(run, steps, task, algo, seed):
    make, start = TASKS[task][0], time.process_time()
    with redirect_stdout(io.StringIO()):
        policy = mfrl.train(make, algo=algo, steps=steps, seed=seed, final_cycles=0, run_dir=run)
    seconds, env = time.process_time() - start, make()
    return mean_return(env, policy, lambda: policy.reset(env=env)), seconds


def peer(run, steps, task, algo, seed, setting):
    """Its return is the better of its sampled actions' and its likeliest ones'."""
    make, start = TASKS[task][1], time.process_time()
    players = benchmarl_peer.train(make, algo, PEER_SETTINGS[algo][setting], steps, seed, run)
    seconds = time.process_time() - start
    return max(mean_return(make(), player) for player in players), seconds


def measured(out, measure, *arguments):
    name = "-".join(map(str, [measure.__name__, *arguments]))
    if not (file := out / f"{name}.json").exists():
        file.write_text(json.dumps(measure(out / name, *arguments)))
    return json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--out", type=Path, default=Path("runs/team-learners"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102, 103])
    parser.add_argument("--steps", type=int, default=600_000)
    parser.add_argument("--jobs", type=int, default=-1, help="runs side by side; by default, one per core")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    def run(measure, jobs):
        work = (delayed(measured)(options.out, measure, options.steps, *job) for job in jobs)
        return np.array(Parallel(options.jobs)(work))

    print(
        "| Task | Learner | Return | Seconds | BenchMARL's return | Its seconds | Ratio of times |\n" + "|---" * 7 + "|"
    )
    for task in options.tasks:
        for algo in ("ac", *PEER_SETTINGS):
            cells = [*run(ours, [(task, algo, seed) for seed in options.seeds]).mean(0)]
            if algo in PEER_SETTINGS:
                tried = run(peer, [(task, algo, TUNING_SEED, index) for index in range(len(PEER_SETTINGS[algo]))])
                cells += [*run(peer, [(task, algo, seed, tried[:, 0].argmax()) for seed in options.seeds]).mean(0)]
                cells.append(cells[1] / cells[3])
            print(f"| {task} | {algo} | {' | '.join(f'{cell:.3g}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
