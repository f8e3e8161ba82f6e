"""The commands of docs/study.md: sweeps, reports and tournaments. Give it again, and it goes on where it stopped."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from joblib import Parallel, delayed

PLUGINS = f"plugins=[{Path(__file__).with_name('unaimed.py')}]"
PAIRS = (("mfq", "il"), ("mfac", "ac"), ("mffp", "mfac"))
# What is left out, of which learner, and by which keys.
ABLATIONS = {
    "waves": ("mfac", "algo.mean_field.kind=action", "algo.field_in_actor=true"),
    "aim": ("mfac", "algo.mean_field.kind=unaimed"),
    "scorer": ("mfac", "env.target_hits=false"),
    "marginal": ("mfac", "env.rewards=shaped"),
    "mirror": ("mffp", "algo.mirror=null"),
    "past": ("mffp", "self_play.past_share=0"),
    "embedding": ("mffp", "algo.mean_field.kind=intention"),
}
FIRST_SEED = 100  # the defaults were tuned on seeds below it


def mfrl(*arguments):
    print("mfrl", shlex.join(arguments), flush=True)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "mfrl", *arguments, PLUGINS], check=True, env=environment)


def once(out, *arguments):
    if not out.exists():
        mfrl(*arguments, f"out={out}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--steps", type=int, default=5_000_000)
    parser.add_argument("--seeds", type=int, default=8, help="of each learner. An ablation has half as many")
    options = parser.parse_args()
    out, learners = options.out, options.out / "learners"

    def sweep(run_dir, seeds, *keys):
        keys += f"seed=range({FIRST_SEED},{FIRST_SEED + seeds})", f"steps={options.steps}", f"run_dir={run_dir}"
        mfrl("train", "--multirun", "hydra/launcher=joblib", *keys)

    sweep(learners, options.seeds, "algo=mfq,il,mfac,ac,mffp")
    for name, (algo, *keys) in ABLATIONS.items():
        sweep(out / "without" / name, options.seeds // 2, f"algo={algo}", *keys)

    runs = {algo: f"{learners}/algo={algo}_*" for pair in PAIRS for algo in pair}
    jobs = [(out / "report", "report", f"runs=[{learners}]")]
    jobs += [(out / "report-without", "report", f"runs=[{runs['mfac']},{runs['mffp']},{out / 'without'}]")]
    matches = {f"{one}-v-{other}": (runs[one], runs[other]) for one, other in PAIRS}
    matches |= {f"without-{name}": (out / "without" / name, runs[algo]) for name, (algo, *_) in ABLATIONS.items()}
    for name, (one, other) in matches.items():
        jobs.append(
            (out / name, "evaluate", f"players=[{one},{other}]", "group=true", "games=20", "env.max_cycles=150")
        )
    Parallel(-1, prefer="threads")(delayed(once)(*job) for job in jobs)


if __name__ == "__main__":
    main()
