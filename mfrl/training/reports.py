"""How the policy fares. Reports have their own worlds and random numbers, so they never touch training."""

import io
from typing import NamedTuple

import torch

from mfrl.evaluation.arena import Arena, winner
from mfrl.models.acting import Assignment, decide
from mfrl.players.base import PLAYERS
from mfrl.runs.film import write_gif
from mfrl.training.metrics import Means
from mfrl.training.trainer import Trainer

GAMES, FINAL_GAMES = 4, 20
FILM_PIXELS, FILM_CYCLES, REPORTS_PER_FILM = 405, 120, 4
EXTRA_CYCLES = 1500  # at most, for metrics that wait for the end of a game


class Report(NamedTuple):
    metrics: dict[str, float]
    note: str = ""  # for the progress display
    lines: tuple[str, ...] = ()  # for the end of the run
    film: bytes | None = None


class AgainstBots:
    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.reports = trainer, 0
        worlds, env, cycles = trainer.worlds, trainer.config.env_with_objects(), trainer.config.final_cycles
        self.arena = Arena(env | worlds.report_options(cycles), worlds.device)
        self.studio = Arena(env | worlds.report_options(min(cycles, FILM_CYCLES)), worlds.device)

    def __call__(self, final: bool) -> Report:
        policy, games, bots = self.trainer.policy().join, FINAL_GAMES if final else GAMES, self.trainer.worlds.bots
        metrics: dict[str, float] = {}
        lines = []
        for bot in bots:
            survivors = self.arena.match(policy, PLAYERS[bot], games, self.reports)
            wins, (own, other) = int((winner(survivors) > 0).sum()), survivors.float().mean(0).tolist()
            metrics |= {f"win_rate/{bot}": wins / games, f"survivors/{bot}": own, f"survivors_of_bot/{bot}": other}
            lines.append(f"against {bot + ':':8}won {wins:2} of {games}, with {own:.1f} survivors to {other:.1f}")
        film, strongest = None, bots[-1]
        if final or self.reports % REPORTS_PER_FILM == 0:
            gif, names = io.BytesIO(), (self.trainer.config.algo.name, strongest)
            write_gif(self.studio.film(policy, PLAYERS[strongest], names, FILM_PIXELS, self.reports, every=2), gif, 6)
            film = gif.getvalue()
        self.reports += 1
        return Report(metrics, f"wins {metrics[f'win_rate/{strongest}']:.0%} v {strongest}", tuple(lines), film)


class OwnMetrics:
    """Where there are no bots: at the end, the environment's own metrics with the final policy playing everyone."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __call__(self, final: bool) -> Report:
        if not final:
            return Report(self._q_error(), film=self._picture())
        trainer, means, cycles = self.trainer, Means(), self.trainer.config.final_cycles
        worlds = trainer.worlds  # the last checkpoint is written, so they are free to move on
        random = torch.Generator(worlds.device).manual_seed(0)
        teams = worlds.team.expand_as(worlds.alive) * (len(trainer.learners) > 1)
        assignments = [Assignment.of(learner.model, teams == team) for team, learner in enumerate(trainer.learners)]
        for step in range(-worlds.begin_measuring(), cycles + EXTRA_CYCLES):
            if step >= cycles and means.complete:
                break
            acting, decision = (
                worlds.acting,
                decide(trainer.observer.observe(worlds), assignments, worlds.alive, random),
            )
            reward, _ = worlds.play(decision.actions, decision.order)
            if step >= 0:
                means.add(worlds.metrics() or {"reward_per_step": (reward.sum(), acting.sum())})
            worlds.restart(worlds.finished.clone())
        metrics = {name.rpartition("/")[2]: value for name, value in means.drain().items()} | self._q_error()
        lines = tuple(f"{name.replace('_', ' ')}: {value:.4g}" for name, value in metrics.items())
        return Report(metrics, lines=lines, film=self._picture())

    @torch.no_grad()
    def _q_error(self) -> dict[str, float]:
        """The root mean square of Q less the true reward, where the environment knows that."""
        known = self.trainer.observer.known_rewards()
        if known is None:
            return {}
        estimates = self.trainer.learners[0].model(known.inputs)
        return {"q_error": float((estimates.q(known.choice[:, None]) - known.reward).square().mean().sqrt())}

    def _picture(self) -> bytes | None:
        picture, png = self.trainer.worlds.picture(), io.BytesIO()
        if picture:
            picture.save(png, "PNG")
        return png.getvalue() or None


def reporter(trainer: Trainer) -> AgainstBots | OwnMetrics:
    return AgainstBots(trainer) if trainer.worlds.bots else OwnMetrics(trainer)
