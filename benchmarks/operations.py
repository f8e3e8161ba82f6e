"""The operations in each learner's CUDA graphs, counted on the tests' pretend GPU.

`--compile` also counts the kernels that PyTorch's compiler plans for Triton, which takes a minute for each learner.
`make gpu-benchmark` counts the kernels on a real card.
"""

import argparse
import runpy
from contextlib import suppress
from pathlib import Path
from unittest import mock

from mfrl.evaluation.calls import request_for
from mfrl.training.api import plan_call
from mfrl.training.assembly import assemble
from mfrl.training.communicator import Communicator

LEARNERS = ("mfac", "mfq", "mffp", "ac", "il", "mappo", "vdn", "qmix")
pretend = runpy.run_path(str(Path(__file__).parents[1] / "tests/gpu/pretend.py"))


class Planned(BaseException):
    """Stops the compiler before it generates code. It would catch an ordinary exception."""


def warm_up(algo, fuses):
    keys = {"algo": algo, "worlds": 2, "precision": "bfloat16", "compile": fuses}
    assemble(plan_call(request_for("train", None, [], keys)).config, Communicator()).warm_up()


def operations(algo):
    with pretend["plugged"]() as card:
        warm_up(algo, fuses=False)
    return [len(graph.operations) for graph in card.graphs]


def kernels(algo):
    counts = []

    def count(nodes):
        counts.append(sum(type(node).__name__ != "NopKernelSchedulerNode" for node in nodes))
        raise Planned

    def plan(function, options, **rest):
        options = options | {"cpu_backend": "triton", "fx_graph_cache": False, "_post_fusion_custom_pass": count}
        with pretend["bare"](), mock.patch("torch.cuda.is_available", lambda: False), suppress(Planned):
            pretend["COMPILE"](function, options=options, **rest)()
        return lambda: None

    with pretend["plugged"](), mock.patch("torch.compile", plan), mock.patch("mfrl.training.trainer.check_replays"):
        warm_up(algo, fuses=True)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", default=LEARNERS)
    parser.add_argument("--compile", action="store_true")
    options = parser.parse_args()
    titles = ["Learner", "A step", "The gradient", "The optimiser's step"]
    titles += ["A step, compiled", "The gradient, compiled"] * options.compile
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    for algo in options.learners:
        counts = operations(algo) + (kernels(algo) if options.compile else [])
        print(f"| {algo} | {' | '.join(f'{count:,}' for count in counts)} |", flush=True)
