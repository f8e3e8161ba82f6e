"""`mfrl train` on one core and on two, beside MAgent2's C++ with observations, in agent-steps per second."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import magent2_engine, side_by_side

USUAL_SIZES = "sizes.cpu.budgets=null"  # a default run's, however short this one is


def train(*overrides):
    """The run's rate, the seconds until it shows progress, and its largest process's peak memory in GB."""
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "mfrl", "train", "device=cpu", USUAL_SIZES, f"run_dir={run}", *overrides]
        start = time.perf_counter()
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            shown = [time.perf_counter() - start for line in process.stdout if "agent-steps/s" in line]
            peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1e6
        summary = json.loads(Path(run, "summary.json").read_text())
    return summary["agent_steps"] / summary["train_seconds"], shown[0], peak


if __name__ == "__main__":
    minutes = f"minutes={sys.argv[1] if sys.argv[1:] else 0.4}"
    print("| Learner | One core | MAgent2 | Ratio | Two cores | Gain | First progress | Memory |\n" + "|---" * 8 + "|")
    for algo in ("mfq", "mfac"):
        (peer,) = side_by_side(magent2_engine(64, 45, observe=True))
        one, wait, peak = train(f"algo={algo}", minutes, "workers=1")
        two, *_ = train(f"algo={algo}", minutes, "workers=2")
        rates = f"{one:,.0f} | {peer:,.0f} | {one / peer:.3f} | {two:,.0f} | {two / one:.2f}"
        print(f"| {algo} | {rates} | {wait:.1f} s | {peak:.2f} GB |", flush=True)
