"""Reports on `env=game`: how exploitable the policy is in the limit game, in which the agents are countless."""

from typing import Any

from mfrl.runs.history import History
from mfrl.solvers.horizon.flow import Decide
from mfrl.solvers.master.held_out import FEWEST_HELD_OUT, HeldOut
from mfrl.solvers.master.trained import TrainedPolicy
from mfrl.training.reports import Note, OwnMetrics, Report
from mfrl.training.trainer import Trainer

SHARES_READ = 2**28  # in a report, whose agent in each state reads the share of every state


class InTheLimit(OwnMetrics):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer)
        game = trainer.worlds.limit_game
        assert game is not None
        self.held_out = held_out = HeldOut(game)
        each = held_out.uniform.population.numel() * game.initial.numel()
        self.starts = held_out.starts[: max(SHARES_READ // each, FEWEST_HELD_OUT)]
        self.measure = "exploitability" if self.held_out.is_exact else "estimated_exploitability"

    def describe(self, history: History) -> None:
        history.main = [self.measure]

    def _decisions(self) -> Decide:
        """Of the policy as it is saved, which plays in float32 whatever it trains in."""
        trainer = self.trainer
        observer: Any = trainer.observer
        models = trainer.policy().models(observer.spec)
        return TrainedPolicy(observer, models).to(trainer.worlds.device).decisions()

    def interim(self) -> Report:
        gain = self.held_out.exploitability(self._decisions(), self.starts)
        return Report({self.measure: gain}, f"{self.measure.replace('_', ' ')} {gain:.3g}")

    def final(self, note: Note) -> Report:
        note("finding the best responses")
        held_out, title = self.held_out, self.measure.replace("_", " ")
        unseen, own = self.interim(), held_out.exploitability(self._decisions(), held_out.game.initial[None])
        lines = (
            f"{title}: {unseen.metrics[self.measure]:.4g}, the mean over {len(self.starts)} unseen starts",
            f"{title} from the game's own start: {own:.4g}",
        )
        return Report(unseen.metrics | {f"{self.measure}_from_initial": own}, unseen.note, lines, self.picture())
