"""The deep learners on `ring`, by their exact exploitability. Run it with `make game-benchmark`. It resumes if stopped.

learners: each learner and its twin. agents: MFFP against the size of a world. scale: time and memory.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import common  # noqa: F401 (it holds the process to one thread)

# isort: split
import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from mfrl.runs.directory import read_summary

LEARNERS = {
    "MFFP": ["algo=mffp"],
    "MFFP, blind": ["algo=mffp", "algo.mean_field.kind=none"],
    "MF-AC": ["algo=mfac"],
    "AC": ["algo=ac"],
    "MF-Q": ["algo=mfq"],
    "IL": ["algo=il"],
}
USUAL_AGENTS, AGENTS = 256, (10, 50, 256, 2000, 10_000)


def trained(out, keys, seed):
    run = out / "_".join([*keys, f"seed={seed}"])
    if not read_summary(run).get("finished"):
        command = ["train", "env=game", *keys, f"seed={seed}", "workers=1", "device=cpu", f"run_dir={run}"]
        subprocess.run([sys.executable, "-m", "mfrl", *command], check=True, stdout=subprocess.DEVNULL)
    results = read_summary(run)
    return results["exploitability"], results["agent_steps"]


def row(label, keys, options):
    """Prints it, and returns each seed's exploitability."""
    work = (delayed(trained)(options.out, keys, seed) for seed in options.seeds)
    gains, steps = np.array(Parallel(options.jobs, prefer="threads")(work)).T
    print(f"| {label} | {gains.mean():.3g} ({gains.min():.3g} to {gains.max():.3g}) | {steps.mean() / 1e6:.0f} M |")
    return gains


def learners(options):
    print("| Learner | Exploitability | Agent-steps |\n|---|---|---|")
    for label, keys in LEARNERS.items():
        row(label, keys, options)


def agents(options):
    print("| Agents | Exploitability | Agent-steps |\n|---|---|---|")
    keys = {count: ["algo=mffp", *[f"env.agents={count}"] * (count != USUAL_AGENTS)] for count in AGENTS}
    gains = np.array([row(f"{count:,}", keys[count], options) for count in AGENTS])
    figure = Figure((5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.loglog(AGENTS, gains, ".", color="C0", alpha=0.4)
    axes.loglog(AGENTS, gains.mean(1), color="C0")
    axes.set(xlabel="Agents in each training world", ylabel="Exploitability on unseen starts")
    axes.grid(alpha=0.3, which="both")
    figure.savefig(options.out / "game-agents.png", dpi=110)


def one_iteration(count):
    """A whole game of one world, and the learning from it, as `mfrl train` does them."""
    from mfrl.evaluation.calls import request_for
    from mfrl.training.api import plan_call
    from mfrl.training.assembly import assemble
    from mfrl.training.communicator import Communicator

    keys = ["algo=mffp", f"env.agents={count}", "worlds=1", "device=cpu", "threads=1", "memory_mb=12000"]
    trainer = assemble(plan_call(request_for("train", "game", keys, {})).config, Communicator())
    trainer.warm_up()
    start = time.process_time()
    trainer.iterate(time.perf_counter())
    seconds = time.process_time() - start
    return seconds, trainer.progress.agent_steps, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def scale(_):
    print("| Agents | One game, with learning | Per agent-step | Peak memory |\n|---|---|---|---|")
    for count in (1000, 10_000, 100_000, 1_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # so that each has its own peak
            seconds, steps, peak = fresh.submit(one_iteration, count).result()
        print(f"| {count:,} | {seconds:.3g} s | {seconds / steps * 1e6:.1f} µs | {peak:.2f} GB |", flush=True)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (learners, agents, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--out", type=Path, default=Path("runs/game-learners"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102, 103])
    parser.add_argument("--jobs", type=int, default=-1, help="runs side by side; by default, one per core")
    chosen = parser.parse_args()
    for name in chosen.tables:
        tables[name](chosen)
