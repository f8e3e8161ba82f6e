"""Initial populations that no policy trains on, and a policy's mean exploitability over them."""

import torch
from torch import Tensor

from mfrl.games import HorizonGame
from mfrl.solvers.horizon.flow import Decide, Flow, assess, roll_out
from mfrl.solvers.horizon.paths import MergedTree, Path, Tree, has_too_many_paths

HELD_OUT = 200
HELD_OUT_ROWS, FEWEST_HELD_OUT = 50_000, 4  # with common noise, as many are held out as have this many rows in all
HELD_OUT_SEED = 20210718  # every run of a game is judged on the same populations
STATES_AT_ONCE = 2**15


class HeldOut:
    def __init__(self, game: HorizonGame, count: int | None = None) -> None:
        self.game, self.is_exact = game, not has_too_many_paths(game)
        self._tree = Tree(game) if game.noise and self.is_exact else None
        uniform, usual = game.uniform_policy(), HELD_OUT
        # This calls, and so checks, the game's functions.
        self.uniform = self.roll_out(lambda t, shares, shocks: uniform.expand(*shares.shape, -1), game.initial)
        if game.noise:  # the rows of a merged tree depend on the policy
            usual = max(FEWEST_HELD_OUT, min(HELD_OUT, HELD_OUT_ROWS // self.uniform.paths.rows))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(HELD_OUT_SEED)
            self.starts = game.draw_starts(count or usual)

    def roll_out(self, decide: Decide, initial: Tensor) -> Flow:
        """Along every path of shocks, or those of an estimate."""
        paths = (self._tree or MergedTree(self.game)) if self.game.noise else Path(self.game)
        return roll_out(self.game, decide, initial, paths)

    def exploitability(self, decide: Decide, starts: Tensor | None = None) -> float:
        """The mean over `starts`, which are by default the held-out ones."""
        game, starts = self.game, self.starts if starts is None else starts
        # A tree's rows are a batch already.
        batches = starts.unbind() if game.noise else starts.split(max(STATES_AT_ONCE // game.initial.numel(), 1))
        gains = [assess(game, self.roll_out(decide, initial))[0] for initial in batches]
        return max(float(torch.hstack(gains).mean()), 0.0)
