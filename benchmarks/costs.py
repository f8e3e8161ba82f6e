"""What memory and the team learners cost in the default battle, on one core. Any KEY=VALUE goes to every run."""

import sys
import time

from mfrl.evaluation.calls import request_for
from mfrl.training.api import plan_call
from mfrl.training.assembly import assemble
from mfrl.training.communicator import Communicator

PAIRS = [(f"algo={algo} network.memory=64", f"algo={algo}") for algo in ("mfac", "mfq")]
PAIRS += [("algo=mappo", "algo=ac"), ("algo=vdn", "algo=il"), ("algo=qmix", "algo=il")]
ITERATIONS = 30  # of four steps each, so a whole game


def trainer(keys):
    overrides = ["device=cpu", "workers=1", "sizes.cpu.budgets=null", *keys.split(), *sys.argv[1:]]
    request = request_for("train", None, overrides, {})
    built = assemble(plan_call(request).config, Communicator())
    built.warm_up()
    return built


def rates(pair):
    """The two take turns, since a shared machine's speed changes from one minute to the next."""
    seconds = dict.fromkeys(map(trainer, pair), 0.0)
    for _ in range(ITERATIONS):
        for each in seconds:
            start = time.process_time()
            each.iterate(time.perf_counter())
            seconds[each] += time.process_time() - start
    return [each.progress.agent_steps / spent for each, spent in seconds.items()]


if __name__ == "__main__":
    print("| Keys | Agent-steps per second | Beside | Its own | Ratio |\n" + "|---" * 5 + "|")
    for pair in PAIRS:
        own, other = rates(pair)
        print(f"| `{pair[0]}` | {own:,.0f} | `{pair[1]}` | {other:,.0f} | {own / other:.2f} |", flush=True)
