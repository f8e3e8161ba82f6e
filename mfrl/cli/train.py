"""`mfrl train`."""

from mfrl.core.composition import Request
from mfrl.training.planning import AlreadyFinishedError, plan
from mfrl.training.session import train


def run(request: Request) -> None:
    if request.in_sweep:
        request.values["workers"] = request.values["workers"] or 1  # the launcher decides what runs side by side
    try:
        train(plan(request))
    except AlreadyFinishedError:
        if not request.in_sweep:
            raise
        print(f"{request.values['run_dir']} is already finished")
