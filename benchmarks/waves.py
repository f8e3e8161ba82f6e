"""Waves outside battle: the final reward with no mean field, the last mean action, and this step's intentions."""

import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import mfrl

SQUEEZE = ["env.agents=100", "env.signal=payoff", "cycles=600", "final_cycles=50"]
GAMES = {
    "squeeze": ("squeeze", SQUEEZE, "mean_reward"),
    "narrow": ("squeeze", [*SQUEEZE, "env.sigma=30"], "mean_reward"),
    "congestion": ("congestion", ["cycles=1000", "final_cycles=100"], "driver_reward"),
}
KINDS = ("none", "action", "intention")


def train(game, algo, kind, seed):
    env, overrides, figure = GAMES[game]
    with tempfile.TemporaryDirectory() as run, redirect_stdout(io.StringIO()):
        mfrl.train(env, *overrides, f"algo.mean_field.kind={kind}", algo=algo, seed=seed, device="cpu", run_dir=run)
        summary = json.loads(Path(run, "summary.json").read_text())
    return summary[figure], summary["train_seconds"]


if __name__ == "__main__":
    print(f"| Game | Learner | {' | '.join(KINDS)} |\n" + "|---" * 5 + "|")
    for game in sys.argv[1:] or GAMES:
        for algo in ("mfq", "mfac"):
            results = [np.array([train(game, algo, kind, seed) for seed in range(100, 104)]).T for kind in KINDS]
            cells = [
                f"{paid.mean():.3g} ± {float(f'{paid.std(ddof=1):.1g}'):g} ({seconds.mean():.0f} s)"
                for paid, seconds in results
            ]
            print(f"| {game} | {algo} | {' | '.join(cells)} |", flush=True)
