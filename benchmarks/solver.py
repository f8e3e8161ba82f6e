"""Time one exact iteration, exploitability included, beside one of MFGLib's online mirror descent.

    python benchmarks/solver.py

Both get the same precomputed dense transitions and the same reward function, on one thread. Each iteration
moves the population, evaluates the policy and takes a mirror step; then it finds the new policy's population, the
best response to that, and the policy's value there. MFGLib's games have a horizon in place of a discount, so it is
timed at two: the discount's mean horizon, and the horizon that holds 99% of the discounted weight.
"""

import argparse
import math
import time
from collections.abc import Callable

import torch
from mfglib.alg import OnlineMirrorDescent
from mfglib.env import Environment
from mfglib.scoring import exploitability_score

from mfrl.games import FiniteGame, make
from mfrl.solvers.config import SolveSettings
from mfrl.solvers.driver import finite_model
from mfrl.solvers.exact import Exact
from mfrl.solvers.metrics import measure
from mfrl.solvers.single_loop import single_loop


def our_iteration(game: FiniteGame) -> Callable[[], object]:
    iterates = single_loop(Exact(game), SolveSettings.from_overrides({}).step_sizes(game.lam))
    return lambda: measure(game, next(iterates))


def mfglib_iteration(game: FiniteGame, horizon: int) -> Callable[[], object]:
    """The body of MFGLib's own solving loop, in its own float32."""
    start = game.uniform_population()
    transitions = game.transitions(start).float().permute(2, 0, 1).contiguous()  # it wants the next state first
    env = Environment(
        T=horizon,
        S=(game.states,),
        A=(game.actions,),
        mu0=start.float(),
        r_max=10.0,
        reward_fn=lambda env, t, occupancy: game.reward(occupancy.sum(-1).double()).float(),
        transition_fn=lambda env, t, occupancy: transitions,
    )
    algorithm = OnlineMirrorDescent(alpha=0.1)
    state = algorithm.init_state(env, game.uniform_policy().float().repeat(horizon + 1, 1, 1))

    def iterate() -> object:
        nonlocal state
        state = algorithm.step_next_state(state, None, None)
        return exploitability_score(env, state.pi)

    return iterate


def mean_milliseconds(contenders: list[tuple[Callable[[], object], int]], turns: int) -> list[float]:
    """Each contender runs its count of iterations in every turn, so that a busy machine slows all alike."""
    totals = [0.0] * len(contenders)
    for _ in range(turns):
        for index, (iterate, count) in enumerate(contenders):
            started = time.perf_counter()
            for _ in range(count):
                iterate()
            totals[index] += (time.perf_counter() - started) / count
    return [1000 * total / turns for total in totals]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--states", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--turns", type=int, default=4)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| Game | States | mfrl, ms | MFGLib at the mean horizon, ms | MFGLib at the 99% horizon, ms |")
    print("|---|---|---|---|---|")
    for name in ("beach_bar", "crowd"):
        for states in arguments.states:
            game = finite_model(make(name, n=states))
            horizons = round(1 / (1 - game.gamma)), math.ceil(math.log(0.01, game.gamma))
            # MFGLib's iterations all cost the same. Ours cost most at first, far from the equilibrium.
            peers = [mfglib_iteration(game, horizon) for horizon in horizons]
            contenders = [(our_iteration(game), 25), *((peer, max(1, 1000 // states)) for peer in peers)]
            ours, *theirs = mean_milliseconds(contenders, arguments.turns)
            cells = " | ".join(f"{taken:,.1f} ({taken / ours:.1f}x)" for taken in theirs)
            print(f"| `{name}` | {states:,} | {ours:,.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
