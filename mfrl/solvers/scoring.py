"""Scores any policy in a game with a horizon."""

from collections.abc import Callable

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.games import HorizonGame
from mfrl.games.validation import as_tensor, check_arguments, check_unbarred, population_tensor
from mfrl.solvers.horizon.flow import Decide, assess, roll_out
from mfrl.solvers.horizon.paths import MergedTree, Path, Tree, every_path
from mfrl.solvers.master.population_policy import PopulationPolicy

Array = Tensor | ArrayLike
Policy = Array | Callable[..., Array]


def exploitability(game: HorizonGame, policy: Policy, initial: Array | None = None) -> float:
    """What one agent gains by a best response, when all others start as `initial` and follow `policy`.

    `game` has a horizon. `policy` is a table (horizon + 1, states, actions) of probabilities, a solution's table, or a
    function `(population, t)` that gives (states, actions), such as a master policy. `initial` (states,) is by default
    the game's own. The gain includes the entropy, and is zero at an equilibrium.

    With several populations, each of those has them as a first axis, and their gains are summed. With common noise,
    the function also takes the shock. The gain is then the exact mean over all paths of shocks, of which there may
    be 4,096.
    """
    _require_horizon(game)
    return _score(game, policy, initial, every_path(game, "use estimate_exploitability"))


def estimate_exploitability(game: HorizonGame, policy: Policy, initial: Array | None = None) -> float:
    """An estimate of `exploitability`, for any number of paths of shocks. It draws no random numbers.

    At each time it keeps 256 paths, and merges each of the others into the one whose population is nearest.
    """
    _require_horizon(game)
    return _score(game, policy, initial, Path(game) if game.noise is None else MergedTree(game))


def _require_horizon(game: object) -> None:
    if not isinstance(game, HorizonGame):
        raise InputError("exploitability takes a game with a horizon; a stationary game's is in its solution")


def _score(game: HorizonGame, policy: Policy, initial: Array | None, paths: Path) -> float:
    start = game.initial if initial is None else population_tensor(initial, game.shape[:-1], "the initial population")
    if isinstance(policy, PopulationPolicy):
        policy.require_fit(game)
        played: Tensor | Decide = policy.decisions()
    else:
        played = _decisions(game, policy) if callable(policy) else _table(game, policy, paths)
    flow = roll_out(game, played, start.to(game.device), paths)
    check_unbarred(flow.policy, game.allowed, "the policy")
    return max(float(assess(game, flow)[0]), 0.0)


def _table(game: HorizonGame, policy: Array, paths: Path) -> Tensor | Decide:
    """A table with a row for each time ignores the shocks."""
    *populations, states, actions = game.shape
    table = as_tensor(policy, None, "the policy")
    by_path = isinstance(paths, Tree) and paths.is_exact and table.shape[-3:-2] == (paths.rows,)
    shape = (*populations, paths.rows if by_path else game.horizon + 1, states, actions)
    rows = population_tensor(table, shape, "the policy").movedim(-3, 0).to(game.device)
    if by_path or game.noise is None:
        return rows
    return lambda t, population, shocks: rows[t].expand(*population.shape, actions)


def _decisions(game: HorizonGame, policy: Callable[..., Array]) -> Decide:
    """A user's function is asked about one population at a time, and gets a copy of it."""
    check_arguments("the policy", policy, "population", "t", *(["shock"] if game.noise else []))

    def ask(t: int, population: Tensor, *shock: int) -> Tensor:
        chances = policy(population.clone(), t, *shock)
        return population_tensor(chances, game.shape, f"at time {t}, the policy").to(game.device)

    def decide(t: int, population: Tensor, shocks: Tensor | None) -> Tensor:
        if shocks is None:
            return ask(t, population)
        return torch.stack([ask(t, *row) for row in zip(population, shocks.tolist(), strict=True)])

    return decide
