"""`mfrl check`: try one's own parts, with the keys of `mfrl train`."""

from mfrl.core.composition import Request
from mfrl.training.contract import checks
from mfrl.training.planning import plan


def run(request: Request) -> None:
    request.refuse(
        dict.fromkeys(("run_dir", "steps", "minutes", "games", "cycles"), "a check is brief, and writes nothing")
    )
    for line in checks(plan(request).config):
        print(line, flush=True)
