"""`mfrl evaluate`."""

from mfrl.core.composition import Request
from mfrl.core.forks import processes_for
from mfrl.evaluation.api import results


def run(request: Request) -> None:
    results(request, processes_for(request.in_sweep))
