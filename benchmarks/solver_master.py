"""Compare the embeddings as a master policy's only view of the population.

    python benchmarks/solver_master.py
    python benchmarks/solver_master.py --evaluation sampled --only learned none
    python benchmarks/solver_master.py --game torus

Every row has the same network and default budget. Exploitability is the mean over 200 initial populations that no
run trains on. Seconds are the process's CPU time for one seed.
"""

import argparse
import statistics
import time
import warnings

from mfrl.games import make
from mfrl.solvers import solve


def embeddings(dimensions: int) -> dict[str, dict[str, object]]:
    return {
        "learned": {"name": "neural"},
        "circular moments": {"name": "circular"},
        "mean and variance": {"name": "moments", "size": dimensions * (dimensions + 3) // 2},
        "none": {"name": "none"},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--game", choices=["ring", "torus", "room"], default="ring")
    parser.add_argument("--evaluation", choices=["exact", "sampled"], default="exact")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="ROW", help="run only the rows with these names")
    arguments = parser.parse_args()
    game = make(arguments.game)
    warnings.filterwarnings("ignore", "The solver has not converged")  # the table counts those
    print("| Embedding | Exploitability: mean (least to most) | Most seconds | Converged |")
    print("|---|---|---|---|")
    for label, embedding in embeddings(len(game.grid.shape)).items():
        if arguments.only and label not in arguments.only:
            continue
        runs, seconds = [], []
        for seed in range(arguments.seeds):
            started = time.process_time()
            runs.append(solve(game, solver="master", evaluation=arguments.evaluation, embedding=embedding, seed=seed))
            seconds.append(time.process_time() - started)
        gains = [run.exploitability for run in runs]
        print(
            f"| {label} | {statistics.mean(gains):.3g} ({min(gains):.3g} to {max(gains):.3g}) | {max(seconds):.0f} "
            f"| {sum(run.converged for run in runs)} of {len(runs)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
