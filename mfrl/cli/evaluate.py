"""`mfrl evaluate`."""

from mfrl.core.composition import Request
from mfrl.core.forks import MOST_PROCESSES, usable_cores
from mfrl.evaluation.api import results


def run(request: Request) -> None:
    results(request, 1 if request.in_sweep else min(usable_cores(), MOST_PROCESSES))
