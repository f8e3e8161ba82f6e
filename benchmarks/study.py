"""Each learner against its twin, MFFP against MF-AC, and all against a yardstick, over seeds. It resumes if stopped."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from joblib import Parallel, delayed

LEARNERS = ("mfq", "il", "mfac", "ac", "mffp")
PAIRS = (("mfq", "il"), ("mfac", "ac"), ("mffp", "mfac"))
VARIED_STARTS = ["env.jitter=4", "env.max_cycles=150"]


def mfrl(*arguments):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "mfrl", *arguments], check=True, env=environment, stdout=subprocess.DEVNULL)


def train(run, *overrides):
    if not (run / "summary.json").exists() or not json.loads((run / "summary.json").read_text())["finished"]:
        mfrl("train", *overrides, "workers=1", "report_seconds=1e9", f"run_dir={run}")
        print("trained", run, flush=True)


def score(out, runs, others, games):
    """Of `runs` against `others`, each as one player."""
    if not (out / "results.json").exists():
        players = f"players=[{','.join(map(str, [*runs, *others]))}]"
        mfrl("evaluate", players, "group=true", *VARIED_STARTS, f"games={games}", f"out={out}")
    results = json.loads((out / "results.json").read_text())
    (side,) = (side for side, members in results["groups"].items() if str(runs[0]) in members)
    (cell,) = results["cross_play"][side].values()
    lead = sum(match["survivors"] - match["enemy_survivors"] for match in results["matches"]) / len(results["matches"])
    return f"{cell['score']:.0%} ({100 * cell['low']:.0f} to {100 * cell['high']:.0f}) | {lead:+.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--steps", type=int, default=5_000_000)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--yardstick", default="champion")
    parser.add_argument("--jobs", type=int, default=-1, help="runs side by side; by default, one per core")
    options = parser.parse_args()
    in_parallel, out = Parallel(options.jobs, prefer="threads"), options.out

    seeds = range(100, 100 + options.seeds)  # the defaults were tuned on seeds below 100
    runs = {algo: [out / f"{algo}-{seed}" for seed in seeds] for algo in LEARNERS}
    in_parallel(
        delayed(train)(run, f"algo={algo}", f"seed={seed}", f"steps={options.steps}")
        for algo in LEARNERS
        for seed, run in zip(seeds, runs[algo], strict=True)
    )
    matches = [(one, other, runs[other], 20) for one, other in PAIRS]
    matches += [(algo, "yardstick", [options.yardstick], 50) for algo in LEARNERS]
    cells = in_parallel(delayed(score)(out / f"v-{one}-{name}", runs[one], *rest) for one, name, *rest in matches)
    print("\n| Learner | Against | Score | Lead in survivors |\n|---|---|---|---|")
    for (one, name, *_), cell in zip(matches, cells, strict=True):
        print(f"| {one} | {name} | {cell} |")


if __name__ == "__main__":
    main()
