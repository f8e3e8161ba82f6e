"""A training run from start to end: its directory, its processes, its checkpoints and the signals that stop it."""

import shlex
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

from mfrl.core.errors import InputError
from mfrl.players.policy import load_policy
from mfrl.runs.directory import CHECKPOINT, POLICY, RunDirectory
from mfrl.runs.files import load_tensors, save_tensors
from mfrl.training.config import TrainConfig
from mfrl.training.machine import rank_device, suit
from mfrl.training.monitor import Monitor, Pace
from mfrl.training.ranks import Ranks, joined
from mfrl.training.trainer import Trainer


def train(config: TrainConfig, resume: bool = False) -> None:
    config = suit(config)
    assert config.workers
    work = partial(_work, config, resume)
    with joined(config.workers, rank_device(config.device), work) as ranks:
        work(ranks)


def _work(config: TrainConfig, resume: bool, ranks: Ranks) -> None:
    checkpoint = Path(config.run_dir).expanduser() / CHECKPOINT
    resume_from = checkpoint if resume and checkpoint.exists() else None
    start = load_policy(config.init_from) if config.init_from and not resume_from else None
    trainer = Trainer(config, ranks, start)
    if not resume_from:
        trainer.past_selves.admit([load_policy(rival) for rival in config.self_play.rivals])
    trainer.warm_up()
    if not ranks.leads:
        _restore(trainer, resume_from)
        _loop(trainer, None)
        return
    # Only now, with everything checked, does the run get a directory.
    with (RunDirectory.hold if resume else RunDirectory.create)(config.run_dir) as run:
        _restore(trainer, resume_from)
        run.write_config(config.model_dump(mode="json"))
        trainer.policy().save(run.path / POLICY)
        with Monitor(trainer, run) as monitor:
            stopped_by = _loop(trainer, monitor)
            if not stopped_by:
                monitor.finish()
                return
            monitor.display.say(f"Stopped and saved. Go on with: mfrl train resume={shlex.quote(str(run.path))}")
    raise SystemExit(128 + stopped_by)


def _loop(trainer: Trainer, monitor: Monitor | None) -> int:
    """Train until the budget is spent, or until a signal, whose number it returns."""
    started, stop = time.perf_counter() - trainer.progress.seconds, False
    saves = Pace(trainer.config.checkpoint_seconds, 0.02)
    with _caught_signals() as caught:
        while trainer.spent < 1 and not stop:
            stop, save = trainer.iterate(started, [bool(caught), monitor is not None and saves.due])
            if monitor:
                monitor.update()
            if save or stop or trainer.spent >= 1:
                with saves, trainer.stopwatch("save"):
                    _save(trainer, monitor)
    return 0 if trainer.spent >= 1 else next(iter(caught), signal.SIGTERM)


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _save(trainer: Trainer, monitor: Monitor | None) -> None:
    by_rank = trainer.ranks.gather(trainer.state())
    tensors = {f"{rank}/{name}": tensor for rank, state in enumerate(by_rank) for name, tensor in state.items()}
    if monitor:
        save_tensors(monitor.run.path / CHECKPOINT, tensors, asdict(trainer.progress))
        trainer.policy().save(monitor.run.path / POLICY)
        monitor.write_summary()


def _restore(trainer: Trainer, checkpoint: Path | None) -> None:
    if checkpoint:
        tensors, progress = load_tensors(checkpoint)
        own = f"{trainer.ranks.rank}/"
        try:
            trainer.restore(
                {name.removeprefix(own): t for name, t in tensors.items() if name.startswith(own)}, progress
            )
        except (KeyError, TypeError, RuntimeError):
            raise InputError(f"{checkpoint} does not fit the config beside it: was that edited?") from None
