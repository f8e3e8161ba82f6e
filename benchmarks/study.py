"""Which method is better? Trains each on equal agent-steps and several seeds, and plays them against each other.

A run or match that is already in the output directory is kept, so an interrupted study goes on.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

METHODS = {name: [f"algo={name}"] for name in ("mfq", "il", "mfac", "ac", "mffp")}
# Other forms of the mean field, each with its twin that has none.
VARIANTS = {
    "mfq-radius-2": (["algo=mfq", "algo.mean_field.radius=2"], "il"),
    "mfq-iterated": (["algo=mfq", "algo.mean_field.radius=2", "algo.mean_field.iterations=2"], "il"),
    "mfq-learned": (["algo=mfq", "algo.mean_field.kind=learned", "algo.mean_field.radius=3"], "il"),
    "mfac-in-actor": (["algo=mfac", "algo.field_in_actor=true", "algo.mean_field.radius=2"], "ac"),
}
MAPS = {45: 20, 145: 2}  # games for each pair of runs. Map 145 holds ten times the agents


def mfrl(*arguments):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "mfrl", *arguments], check=True, env=environment, stdout=subprocess.DEVNULL)


def train(run, overrides):
    if not (run / "config.yaml").exists():
        mfrl("train", *overrides, "workers=1", "report_seconds=1e9", f"run_dir={run}")
    elif not (run / "summary.json").exists() or not json.loads((run / "summary.json").read_text())["finished"]:
        mfrl("train", f"resume={run}")
    print("trained", run, flush=True)


def cross_play(out, runs, map_size):
    if not (out / "results.json").exists():
        players = f"players=[{','.join(map(str, runs))}]"
        mfrl(
            "evaluate",
            players,
            "group=true",
            f"env.map_size={map_size}",
            "env.max_cycles=150",
            f"games={MAPS[map_size]}",
            f"out={out}",
        )
    return json.loads((out / "results.json").read_text())


def cell(score):
    return f"{score['score']:.0%} ({100 * score['low']:.0f} to {100 * score['high']:.0f})"


def print_table(results):
    names = list(results["ratings"])
    print(
        f"\n| Map {results['config']['env']['map_size']} | Rating | {' | '.join(names)} |\n"
        + "|---" * (len(names) + 2)
        + "|"
    )
    for name, rating in results["ratings"].items():
        cells = ["" if other == name else cell(results["cross_play"][name][other]) for other in names]
        print(f"| {name} | {rating:.0f} | {' | '.join(cells)} |")


def plot(runs, twins, path):
    figure = Figure(figsize=(11, 3.8), dpi=100, layout="constrained")
    curves, gains = figure.subplots(1, 2)
    for colour, name in enumerate(METHODS):
        for seed, run in enumerate(runs[name]):
            events = EventAccumulator(str(run)).Reload().Scalars("play/reward_per_step")
            steps, values = np.array([(event.step / 1e6, event.value) for event in events]).T
            curves.plot(steps, values, f"C{colour}", linewidth=0.9, label=None if seed else name)
    curves.set(xlabel="million agent-steps", ylabel="reward per agent-step", title="Self-play, one line per seed")
    curves.legend(ncols=2)
    scores = np.array([[100 * score[key] for key in ("score", "low", "high")] for score in twins.values()]).T
    gains.errorbar(scores[0], list(twins), xerr=np.abs(scores[1:] - scores[0]), fmt="o", capsize=4)
    gains.axvline(50, color="grey", linestyle=":")
    gains.set(
        xlim=(0, 100), xlabel="score, %, with its 95% interval over seeds", title="Against the twin with no mean field"
    )
    gains.invert_yaxis()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--steps", type=int, default=5_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1, help="runs side by side; by default, one per core")
    options = parser.parse_args()
    in_parallel, out = Parallel(options.jobs, prefer="threads"), options.out

    arms = METHODS | {name: overrides for name, (overrides, _) in VARIANTS.items()}
    runs = {name: [out / f"{name}-{seed}" for seed in range(options.seeds)] for name in arms}
    in_parallel(
        delayed(train)(run, [*arms[name], f"seed={seed}", f"steps={options.steps}"])
        for name in arms
        for seed, run in enumerate(runs[name])
    )
    everyone = [run for name in METHODS for run in runs[name]]
    matches = [(out / f"map-{size}", everyone, size) for size in MAPS]
    matches += [(out / f"{name}-v-{twin}", runs[name] + runs[twin], 45) for name, (_, twin) in VARIANTS.items()]
    small, large, *against_twins = in_parallel(delayed(cross_play)(*match) for match in matches)

    print_table(small)
    print_table(large)
    twins = {"mfq": small["cross_play"]["mfq"]["il"], "mfac": small["cross_play"]["mfac"]["ac"]}
    for (name, (_, twin)), results in zip(VARIANTS.items(), against_twins, strict=True):
        twins[name] = results["cross_play"][name.partition("-")[0]][twin]
    print("\n| Learner | Against its twin | Won, drawn, lost | Survivors against rush, by seed |\n|---|---|---|---|")
    for name in arms:
        left = ", ".join(
            f"{json.loads((run / 'summary.json').read_text())['survivors/rush']:.0f}" for run in runs[name]
        )
        score = twins.get(name)
        record = f"{cell(score)} | {score['wins']}, {score['draws']}, {score['losses']}" if score else "|"
        print(f"| {name} | {record} | {left} |")
    plot(runs, twins, out / "study.png")


if __name__ == "__main__":
    main()
