"""`mfrl COMMAND [overrides]`: Hydra composes the config, and errors come out as one line."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mfrl.cli import sweeps
from mfrl.core.composition import Request, load_plugins
from mfrl.core.overrides import USERS_ERRORS, explain, prepare, with_implied_env
from mfrl.core.parts import import_plugins
from mfrl.core.users_configs import UsersConfigs

COMMANDS = {
    "train": "train agents by self-play",
    "evaluate": "play runs and bots against each other, and rate them",
    "exploit": "train a best response to a player, and say what it wins by",
    "report": "turn runs into curves over seeds, and a table",
    "render": "film a game as a GIF or MP4",
    "check": "try parts of your own, with the keys of train",
    "solve": "find the equilibrium of a mean-field game",
    "ising": "sweep the Ising model's temperature, and plot it beside the physics",
}
USAGE = "Usage: mfrl COMMAND [KEY=VALUE ...]   (mfrl COMMAND --help lists the keys)\n\n" + "\n".join(
    f"  {name:10}{purpose}" for name, purpose in COMMANDS.items()
)
CONFIG_OF = {"check": "train"}
RESUMABLE = ("train", "exploit")


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return
    if command not in COMMANDS:
        sys.exit(f"mfrl: unknown command {command!r}; the commands are {', '.join(COMMANDS)}")
    # Looking for garbage among the libraries' objects, as they load and again at the exit, would take a second.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra hands its errors on
    with _one_line_errors(), _outliving_the_terminal(ignore_hangup=command not in RESUMABLE):
        sweeps.set_up(resumes=command in RESUMABLE)
        sys.argv = [f"mfrl {command}", *_for_hydra(command, arguments), f"hydra.job.name={command}"]
        hydra.main("pkg://mfrl.conf", CONFIG_OF.get(command, command))(_run)()


def _for_hydra(command: str, arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    known, rest = parser.parse_known_args(arguments)
    rest = with_implied_env(list(map(prepare, rest)))  # these leave Hydra's flags alone
    load_plugins(rest)
    return [*rest, UsersConfigs.override(command, known.config_dir, rest)] if known.config_dir else rest


def _run(config: DictConfig) -> sweeps.Outcome:
    job = HydraConfig.get()
    if job.mode == RunMode.MULTIRUN:
        return sweeps.attempt(partial(_work, config, job), job.sweep.subdir)
    with _one_line_errors():  # in here too, or Hydra adds a line of its own
        _work(config, job)
    return None


def _work(config: DictConfig, job: Any) -> None:
    command, in_sweep = job.job.name, job.mode == RunMode.MULTIRUN
    values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    import_plugins(values["plugins"])  # a launcher's process has not, and a config file may name more
    load_plugins([])
    if (key := sweeps.OUTPUT_KEY.get(command)) and not values.get("resume"):
        values[key] = _directory(values[key], job)
    choices = dict(job.runtime.choices)
    request = Request(CONFIG_OF.get(command, command), values, list(job.overrides.task), choices, in_sweep)
    from mfrl.core.machine import reuse_freed_memory  # late, because it imports torch

    reuse_freed_memory()
    import_module(f"mfrl.cli.{command}").run(request)


def _directory(chosen: object, job: Any) -> str:
    from mfrl.runs.directory import fresh_path  # late, because it imports torch

    if job.mode != RunMode.MULTIRUN:
        return str(chosen or fresh_path())
    return str(Path(job.sweep.dir, job.sweep.subdir))


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except USERS_ERRORS as error:
        sys.exit(f"mfrl: {explain(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


class _Output:
    """A stream whose reader may go away, as `head` or a terminal does, without ending the work."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.write, self.flush = partial(self._attempt, stream.write), partial(self._attempt, stream.flush)

    def _attempt(self, operation: Any, *text: str) -> Any:
        try:
            return operation(*text)
        except OSError:
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            return operation(*text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _outliving_the_terminal(ignore_hangup: bool) -> Iterator[None]:
    """Training saves and stops on a hang-up. The other commands have no checkpoint, so they go on to their end."""
    hangup = getattr(signal, "SIGHUP", None) if ignore_hangup else None
    before = signal.signal(hangup, signal.SIG_IGN) if hangup else None
    output: Any = _Output(sys.stdout), _Output(sys.stderr)
    try:
        with redirect_stdout(output[0]), redirect_stderr(output[1]):
            yield
    finally:
        output[0].flush()
        if hangup:
            signal.signal(hangup, before)
