"""`mfrl COMMAND [overrides]`: Hydra composes the config, and errors come out as one line."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from mfrl.core.overrides import explain, quote_paths

COMMANDS = {
    "train": "train agents by self-play",
    "evaluate": "play runs and bots against each other, and rate them",
    "render": "film a battle as a GIF or MP4",
    "solve": "find the equilibrium of a mean-field game",
    "ising": "sweep the Ising model's temperature, and plot it beside the physics",
}
CONFIG_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, UnicodeError)
USAGE = "Usage: mfrl COMMAND [KEY=VALUE ...]   (mfrl COMMAND --help lists the keys)\n\n" + "\n".join(
    f"  {name:10}{purpose}" for name, purpose in COMMANDS.items()
)


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return
    if command not in COMMANDS:
        sys.exit(f"mfrl: unknown command {command!r}; the commands are {', '.join(COMMANDS)}")
    keys = {argument.partition("=")[0] for argument in arguments}
    if "env.id" in keys and "env" not in keys:
        arguments.append("env=pettingzoo")
    sys.argv = [f"mfrl {command}", *map(quote_paths, arguments), f"hydra.job.name={command}"]
    sys.argv[1:] = sorted(sys.argv[1:], key=_is_override)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra hands its errors on
    with _one_line_errors():
        hydra.main("pkg://mfrl.conf", command, version_base="1.3")(_run)()


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except CONFIG_ERRORS as error:
        sys.exit(f"mfrl: {explain(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from mfrl.core.errors import InputError  # late, because it imports torch

        if not isinstance(error, InputError | OSError | FloatingPointError):
            raise
        sys.exit(f"mfrl: {error}")


def _is_override(argument: str) -> bool:
    """Argparse wants the overrides side by side, with no flag between them."""
    return "=" in argument and not argument.startswith("-")


def _run(config: DictConfig) -> None:
    with _one_line_errors():  # in here too, or Hydra adds a line of its own
        _run_job(config, HydraConfig.get())


def _run_job(config: DictConfig, job: Any) -> None:
    values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    if values.get("resume"):
        values = typed_values(config, job.overrides.task)
    elif "run_dir" in values:
        values["run_dir"] = _run_directory(values["run_dir"], job)
    elif job.job.name == "evaluate":
        values["out"] = _run_directory(values["out"], job)
    if job.mode == RunMode.MULTIRUN and "workers" in values:
        values["workers"] = values["workers"] or 1  # the launcher decides what runs side by side
    import_module(f"mfrl.cli.{job.job.name}").run(values)


def typed_values(config: DictConfig, overrides: list[str]) -> dict[str, Any]:
    """By dotted key. A group, such as `algo`, stands for its name."""
    keys = [override.partition("=")[0].lstrip("+~") for override in overrides]
    keys = [f"{key}.name" if key in ("env", "algo") else key for key in keys]
    chosen = {key: OmegaConf.select(config, key, default="") for key in keys}
    return {
        key: OmegaConf.to_container(value) if OmegaConf.is_config(value) else value for key, value in chosen.items()
    }


def _run_directory(chosen: object, job: Any) -> str:
    from mfrl.runs.directory import fresh_path  # late, because it imports torch

    if job.mode != RunMode.MULTIRUN:
        return str(chosen or fresh_path())
    return str(Path(str(chosen)) / str(job.job.num)) if chosen else job.runtime.output_dir
