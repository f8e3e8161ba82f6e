"""On a GPU: the CUDA tests, the engine's rate with the learners' observations, and 15 seconds of each learner."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import mfrl.envs
from mfrl.envs import Neighbourhood

WORLDS, STEPS = 16384, 100


def engine_rate():
    battle = mfrl.envs.make("battle", WORLDS, "cuda")
    battle.compile()
    observer = battle.observer(Neighbourhood())
    slots = torch.arange(battle.alive.numel(), device="cuda")
    draws = torch.randint(21, (7, *battle.alive.shape), device="cuda")
    for steps in (3, STEPS):  # the first round compiles
        torch.cuda.synchronize()
        acted, start = 0, time.perf_counter()
        for step in range(steps):
            observation = observer.observe(battle)
            observation.neighbours(slots)
            acted += battle.alive.sum()
            battle.step(observation.actions(draws[step % len(draws)]))
        rate = int(acted) / (time.perf_counter() - start)
    return rate


def training(overrides):
    with tempfile.TemporaryDirectory() as run:
        command = [
            sys.executable,
            "-m",
            "mfrl",
            "train",
            *overrides.split(),
            "device=cuda",
            "minutes=0.25",
            f"run_dir={run}",
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(run, "summary.json").read_text())


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| What | Agent-steps per second | Goal on an H100 | Wins against rush after 15 s |\n|---|---|---|---|")
    print(f"| engine | {engine_rate() / 1e6:.0f} M | 300 M | |", flush=True)
    torch.cuda.empty_cache()
    for overrides, goal in (("algo=mfac", 30), ("algo=mfq", 15), ("algo=mfac compile=true", 30)):
        summary = training(overrides)
        rate = summary["agent_steps"] / summary["train_seconds"] / 1e6
        print(f"| {overrides} | {rate:.1f} M | {goal} M | {summary['win_rate/rush']:.0%} |", flush=True)
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "-n", "6"]
    sys.exit(subprocess.run(tests, check=False, cwd=Path(__file__).parents[1]).returncode)
