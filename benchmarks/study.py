"""The commands of docs/study.md: sweeps, reports and tournaments. Give it again, and it goes on where it stopped."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from joblib import Parallel, delayed

PLUGINS = f"plugins=[{Path(__file__).with_name('unaimed.py')}]"
TWINS = (("mfq", "il"), ("mfac", "ac"))
PAIRS = (*TWINS, ("mffp", "mfac"), ("mfq", "mfac"), ("mfac", "mappo"), ("mfq", "qmix"))
USUAL = "games=20", "env.max_cycles=150"
# The twins also meet where they did not train.
CONDITIONS = {f"lost-{share}": (*USUAL, f"env.message_loss={share}") for share in (0.25, 0.5, 1)}
CONDITIONS["map-100"] = "games=4", "env.map_size=100", "env.max_cycles=300"
# What is left out, of which learner, and by which keys.
ABLATIONS = {
    "waves": ("mfac", "algo.mean_field.kind=action", "algo.field_in_actor=true"),
    "aim": ("mfac", "algo.mean_field.kind=unaimed"),
    "scorer": ("mfac", "env.target_hits=false"),
    "blind": ("mfac", "algo.sharing.blind=false"),
    "mirror": ("mffp", "algo.mirror=null"),
    "past": ("mffp", "self_play.past_share=0"),
    "embedding": ("mffp", "algo.mean_field.kind=intention"),
}
FIRST_SEED = 100  # the defaults were tuned on seeds below it


def mfrl(*arguments):
    print("mfrl", shlex.join(arguments), flush=True)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "mfrl", *arguments], check=True, env=environment)


def once(out, *arguments):
    if not out.exists():
        mfrl(*arguments, f"out={out}")


def match(out, one, other, *keys):
    return out, "evaluate", f"players=[{one},{other}]", "group=true", *keys


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--steps", type=int, default=60_000_000)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--ablations", action="store_true", help="also leave out each part, which doubles the time")
    options = parser.parse_args()
    out, learners = options.out, options.out / "learners"

    def sweep(run_dir, *keys):
        seeds = f"seed=range({FIRST_SEED},{FIRST_SEED + options.seeds})"
        mfrl(
            "train", "--multirun", "hydra/launcher=joblib", *keys, seeds, f"steps={options.steps}", f"run_dir={run_dir}"
        )

    runs = {algo: f"{learners}/algo={algo}_*" for pair in PAIRS for algo in pair}
    sweep(learners, f"algo={','.join(runs)}")
    jobs = [(out / "report", "report", f"runs=[{learners}]")]
    jobs += [match(out / f"{one}-v-{other}", runs[one], runs[other], *USUAL) for one, other in PAIRS]
    for name, keys in CONDITIONS.items():
        jobs += [match(out / f"{one}-v-{other}-{name}", runs[one], runs[other], *keys) for one, other in TWINS]
    for name, (algo, *keys) in ABLATIONS.items() if options.ablations else ():
        sweep(out / "without" / name, f"algo={algo}", *keys, PLUGINS)
        jobs.append(match(out / f"without-{name}", out / "without" / name, runs[algo], *USUAL, PLUGINS))
    Parallel(-1, prefer="threads")(delayed(once)(*job) for job in jobs)


if __name__ == "__main__":
    main()
