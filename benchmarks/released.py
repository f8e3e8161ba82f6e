"""What users wait for, beside the last release: `make released-benchmark`. The two take turns; figures are medians."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ONE_CORE = "minutes=0.1 workers=1 device=cpu report_seconds=1e9 final_cycles=0 run_dir=run"
USUAL_SIZES = "worlds=96 batch_size=2048"  # a default run's. So short a budget would have smaller ones
LEARNERS = ("mfac", "mfq", "ac", "il")
COMMANDS = {
    "a million agents": "evaluate players=[{old}/mfq,{old}/mfac] games=1 env.map_size=3540 env.max_cycles=20",
    "1,000 games": "evaluate players=[rush,hold] games=1000",
    "one step": "train steps=1",
    "a film": "render players=[{old}/mfac,rush] env.map_size=70 env.max_cycles=80",
    "a large film": "render players=[{old}/mfac,rush] env.map_size=600 env.max_cycles=40 out=film.mp4",
    "two games": "evaluate players=[{old}/mfq,hold] games=2",
    "a tournament": "evaluate players=[{old}/mfq,{old}/mfac,rush,hold] games=100",
    "the Ising sweep": "ising temperatures=[0.8,1.0,1.2,1.5]",
    "the squeeze": "train env=squeeze steps=1000000",
}


def run(command, path="", one_core=False):
    """The seconds to its exit, its peak memory in GB, and the rate of its training."""
    with tempfile.TemporaryDirectory() as folder:
        # The release has its bytecode from pip, and a checkout must be free to write its own.
        environment = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}
        environment |= {"OMP_NUM_THREADS": "1"} if one_core else {}
        arguments, start = [sys.executable, "-m", "mfrl", *command.split()], time.perf_counter()
        with subprocess.Popen(arguments, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds, file = time.perf_counter() - start, Path(folder, "run", "summary.json")
        if status:
            sys.exit(f"mfrl {command} failed")
        summary = json.loads(file.read_text()) if file.exists() else None
    return seconds, usage.ru_maxrss / 1e6, summary["agent_steps"] / summary["train_seconds"] if summary else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--commands", nargs="*", default=list(COMMANDS), choices=COMMANDS)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()

    def in_turns(line, **how):
        return np.median([(run(line, options.released, **how), run(line, **how)) for _ in range(options.turns)], 0).T

    with tempfile.TemporaryDirectory() as old:
        for algo in ("mfq", "mfac"):  # these also compile the kernels of both versions
            run(f"train algo={algo} steps=300000 run_dir={old}/{algo}", options.released)
            run(f"train algo={algo} steps=30000")
        print("| Learner | Released | Now | Ratio |\n" + "|---" * 4 + "|")
        for algo in LEARNERS:
            *_, (then, now) = in_turns(f"train algo={algo} {ONE_CORE} {USUAL_SIZES}", one_core=True)
            print(f"| {algo} | {then:,.0f} | {now:,.0f} | {now / then:.2f} |", flush=True)
        print("\n| Command | Released | Now | Ratio | Memory now |\n" + "|---" * 5 + "|")
        for name in options.commands:
            (then, now), (_, memory), _ = in_turns(f"{COMMANDS[name].format(old=old)} device=cpu")
            print(f"| {name} | {then:.1f} s | {now:.1f} s | {then / now:.2f} | {memory:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
