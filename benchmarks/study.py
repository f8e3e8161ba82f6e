"""The commands of docs/study.md: sweeps, reports and tournaments. Give it again, and it goes on where it stopped."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from claims import NAMES, SQUEEZE_AGENTS, table
from joblib import Parallel, delayed

PLUGINS = f"plugins=[{Path(__file__).with_name('unaimed.py')}]"
TWINS = (("mfq", "il"), ("mfac", "ac"))
PAIRS = (*TWINS, ("mffp", "mfac"), ("mfq", "mfac"), ("il", "ac"), ("mfac", "mappo"), ("mfq", "qmix"))
LOST = 0.25, 0.5, 1  # shares of the messages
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


def once(result, *arguments):
    if not result.exists():
        mfrl(*arguments)


def sweep(run_dir, seeds, *keys):
    which = f"seed=range({FIRST_SEED},{FIRST_SEED + seeds})"
    mfrl("train", "--multirun", "hydra/launcher=joblib", *keys, which, f"run_dir={run_dir}")


def exploit(out, run, steps, games):
    """The best response starts as the player itself, so all that it wins by is learned."""
    keys = (
        f"player='{run}'",
        f"init_from='{run}'",
        f"steps={steps}",
        f"final_games={games}",
        "workers=1",
        f"out='{out}'",
    )
    return out / "results.json", "exploit", *keys


def battles(out, seeds, steps, games, ablations):
    """Trains the armies, and yields the jobs that judge them: each one's result, and its command."""

    def match(name, one, other, *keys, games=games, cycles=150):
        keys += "group=true", f"games={games}", f"env.max_cycles={cycles}", f"out={out / name}"
        return out / name / "results.json", "evaluate", f"players=[{one},{other}]", *keys

    learners, short, action = out / "learners", out / "short", out / "mean-action"
    sweep(learners, seeds, f"algo={','.join(NAMES)}", f"steps={steps}")
    sweep(short, seeds, "algo=mfq,il,mfac,ac", f"steps={steps // 4}")
    sweep(action, seeds, "algo=mfq,mfac", "algo.mean_field.kind=action", f"steps={steps}")
    runs = {algo: f"{learners}/algo={algo}_*" for algo in NAMES}
    curves = {NAMES[algo]: pattern for algo, pattern in runs.items()}
    curves |= {f"{NAMES[algo]} with the mean action": f"{action}/algo={algo}_*" for algo, _ in TWINS}
    named = f"runs=[{','.join(curves.values())}]", f"names=[{','.join(curves)}]"
    yield out / "report" / "table.md", "report", *named, f"out={out / 'report'}"
    for one, other in PAIRS:
        yield match(f"{one}-v-{other}", runs[one], runs[other])
    for one, other in TWINS:
        name = f"{one}-v-{other}"
        yield match(f"{name}-short", f"{short}/algo={one}_*", f"{short}/algo={other}_*")
        yield match(f"{name}-mean-action", f"{action}/algo={one}_*", runs[other])
        yield match(f"{one}-v-mean-action", runs[one], f"{action}/algo={one}_*")
        yield match(f"{name}-map-100", runs[one], runs[other], "env.map_size=100", games=games // 5, cycles=300)
        for share in LOST:
            yield match(f"{name}-lost-{share}", runs[one], runs[other], f"env.message_loss={share}", games=games // 5)
    for algo in ("mffp", "mfac"):
        for run in sorted(learners.glob(f"algo={algo}_*")):
            yield exploit(out / "exploited" / run.name, run, steps // 4, 2 * games)
    for name, (algo, *keys) in ABLATIONS.items() if ablations else ():
        sweep(out / "without" / name, seeds, f"algo={algo}", f"steps={steps}", *keys, PLUGINS)
        yield match(f"without-{name}", out / "without" / name, runs[algo], PLUGINS)


def small_games(out, seeds):
    agents = f"env.agents={','.join(map(str, SQUEEZE_AGENTS))}"
    sweep(out / "squeeze", seeds, "env=squeeze", "env.signal=payoff", "device=cpu", "algo=mfq,il,mfac,ac", agents)
    if not (out / "ising" / "summary.json").exists():
        shutil.rmtree(out / "ising", ignore_errors=True)  # this command cannot go on where it stopped
        mfrl("ising", "device=cpu", f"run_dir={out / 'ising'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="runs/study, or runs/study-quick")
    parser.add_argument("--quick", action="store_true", help="two seeds of half a million agent-steps, to try it out")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--ablations", action="store_true", help="also leave out each part, which takes long")
    options = parser.parse_args()
    out = options.out or Path("runs/study-quick" if options.quick else "runs/study")
    seeds, steps, games = (2, 500_000, 10) if options.quick else (4, 60_000_000, 100)
    seeds, steps = options.seeds or seeds, options.steps or steps
    jobs = list(battles(out, seeds, steps, games, options.ablations))
    Parallel(-1, prefer="threads")(delayed(once)(*job) for job in jobs)
    small_games(out, seeds)
    print(table(out))


if __name__ == "__main__":
    main()
