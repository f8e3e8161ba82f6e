"""Scores any policy in a game with a horizon."""

from numpy.typing import ArrayLike
from torch import Tensor

from mfrl.core.errors import InputError
from mfrl.games import HorizonGame
from mfrl.games.validation import population_tensor
from mfrl.solvers import flow
from mfrl.solvers.flow import Decide
from mfrl.solvers.master_policy import MasterPolicy


def exploitability(
    game: HorizonGame, policy: MasterPolicy | Tensor | ArrayLike, initial: Tensor | ArrayLike | None = None
) -> float:
    """What one agent gains by a best response, when all others start as `initial` and follow `policy`.

    The policy is a table (horizon + 1, states, actions) or a master policy. The start is by default the game's own.
    """
    if not isinstance(game, HorizonGame):
        raise InputError("exploitability takes a game with a horizon; a stationary game's is in its solution")
    start = game.initial if initial is None else population_tensor(initial, (game.states,), "the initial population")
    played, table = flow.roll_out_keeping(game, _decisions(game, policy), start.to(game.device))
    return max(float(flow.exploitability(game, played.population, table, flow.optimal_q(game, played))), 0.0)


def _decisions(game: HorizonGame, policy: MasterPolicy | Tensor | ArrayLike) -> Decide:
    shape = (game.horizon + 1, game.states, game.actions)
    if not isinstance(policy, MasterPolicy):
        table = population_tensor(policy, shape, "the policy").to(game.device)
        return lambda t, _: table[t]
    if policy.shape != shape:
        raise InputError(f"the master policy is for (times, states, actions) = {policy.shape}; the game has {shape}")
    return policy.decisions()
