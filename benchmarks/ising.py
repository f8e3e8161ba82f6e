"""Milliseconds for 400 Ising agents to act once each, on one core: in the world alone, and with learning."""

import io
import json
import tempfile
from contextlib import redirect_stdout
from itertools import cycle
from pathlib import Path

from common import side_by_side

# isort: split
import torch

import mfrl.envs

AGENTS = 400


def world_alone(worlds):
    ising = mfrl.envs.make("ising", worlds=worlds)
    draws = cycle(torch.randint(2, (61, worlds, AGENTS)))

    def sweep():
        ising.step(next(draws))
        ising.step(next(draws))  # the other colour
        return worlds * AGENTS

    return side_by_side(sweep)[0]


def training(worlds, algo):
    with tempfile.TemporaryDirectory() as run, redirect_stdout(io.StringIO()):
        mfrl.train("ising", algo=algo, worlds=worlds, device="cpu", cycles=1500, run_dir=run)
        summary = json.loads((Path(run) / "summary.json").read_text())
    return summary["agent_steps"] / summary["train_seconds"]


if __name__ == "__main__":
    print("| Worlds | The world alone | Training MF-Q | Training MF-AC |\n|---|---|---|---|")
    for worlds in (6, 1):
        rates = world_alone(worlds), training(worlds, "mfq"), training(worlds, "mfac")
        print(f"| {worlds} | " + " | ".join(f"{1000 * AGENTS / rate:.2f} ms" for rate in rates) + " |")
