"""Online mirror descent, for stationary games and those with a horizon."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from torch import Tensor

from mfrl.models.mirror import mirror_step
from mfrl.solvers.adaptive import AdaptiveSteps
from mfrl.solvers.config import StepSizes
from mfrl.solvers.metrics import Profile


class Played(NamedTuple):
    """A policy among its own population."""

    log_policy: Tensor
    q: Tensor
    profile: Profile


def mirror_descent(
    play: Callable[[Tensor], Played], played: Played, lam: float, steps: StepSizes | None
) -> Iterator[Profile]:
    """Go on from `played`. With no `steps`, they choose their own size."""
    step = _constant(steps, lam) if steps else AdaptiveSteps(played.log_policy, lam)
    while True:
        log_policy = step(played.log_policy, played.profile.policy, played.q, played.profile.population)
        del played  # its tables may be large
        played = play(log_policy)
        yield played.profile


def _constant(steps: StepSizes, lam: float) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    return lambda log_policy, policy, q, population: mirror_step(log_policy, q, steps.alpha, lam, steps.eta)
