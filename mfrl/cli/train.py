"""`mfrl train`."""

from mfrl.core.composition import Request
from mfrl.training.planning import plan
from mfrl.training.session import train


def run(request: Request) -> None:
    if request.in_sweep:
        request.values["workers"] = request.values["workers"] or 1  # the launcher decides what runs side by side
    train(plan(request))
