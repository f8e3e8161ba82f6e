"""What users wait for, beside version 0.1. The two take turns, and each figure is a median.

pip install --no-deps --target build/0.1 "git+file://$PWD@42897d8"
python benchmarks/released.py build/0.1
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ONE_CORE = "minutes=0.1 workers=1 device=cpu report_seconds=1e9 run_dir=run"
AS_IN_0_1 = "env.rewards=shaped env.target_hits=false algo.muon=0"  # its network, optimiser and rewards
# Each with the keys that only the present version takes.
TRAINING = [
    *((algo, keys) for algo in ("ac", "il") for keys in (AS_IN_0_1, "")),
    ("mfac", ""),
    ("mfq", ""),
]
COMMANDS = {
    "a million agents": "evaluate players=[{old}/mfq,{old}/mfac] games=1 env.map_size=3540 env.max_cycles=20",
    "1,000 games": "evaluate players=[rush,hold] games=1000",
    "one step, with 0.1's final games": "train steps=1",
    "one step": "train steps=1",
    "a film": "render players=[{old}/mfac,rush] env.map_size=70 env.max_cycles=80",
    "a large film": "render players=[{old}/mfac,rush] env.map_size=600 env.max_cycles=40 out=film.mp4",
    "two games": "evaluate players=[{old}/mfq,hold] games=2",
    "a tournament": "evaluate players=[{old}/mfq,{old}/mfac,rush,hold] games=100",
    "the Ising sweep": "ising temperatures=[0.8,1.0,1.2,1.5]",
    "the squeeze": "train env=squeeze steps=1000000",
}
ONLY_NOW = {
    "one step, with 0.1's final games": f"plugins=[{Path(__file__).resolve().with_name('without_champion.py')}]"
}


def run(command, path="", one_core=False):
    """The seconds to its exit, its peak memory in GB, and the rate of its training."""
    with tempfile.TemporaryDirectory() as folder:
        # 0.1 has its bytecode from pip, and a checkout must be free to write its own.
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
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()

    def in_turns(then, now, **how):
        return np.median([(run(then, options.released, **how), run(now, **how)) for _ in range(options.turns)], 0).T

    with tempfile.TemporaryDirectory() as old:
        for algo in ("mfq", "mfac"):  # these also compile the kernels of both versions
            run(f"train algo={algo} steps=300000 run_dir={old}/{algo}", options.released)
            run(f"train algo={algo} steps=30000")
        print("| Learner | Keys | 0.1 | Now | Ratio |\n" + "|---" * 5 + "|")
        for algo, keys in TRAINING:
            command = f"train algo={algo} {ONE_CORE}"
            *_, (then, now) = in_turns(command, f"{command} {keys}", one_core=True)
            print(
                f"| {algo} | {'as in 0.1' if keys else 'default'} | {then:,.0f} | {now:,.0f} | {now / then:.2f} |",
                flush=True,
            )
        print("\n| Command | 0.1 | Now | Ratio | Memory now |\n" + "|---" * 5 + "|")
        for name, command in COMMANDS.items():
            line = f"{command.format(old=old)} device=cpu"
            (then, now), (_, memory), _ = in_turns(line, f"{line} {ONLY_NOW.get(name, '')}")
            print(f"| {name} | {then:.1f} s | {now:.1f} s | {then / now:.2f} | {memory:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
