"""`mfrl train`."""

from pathlib import Path
from typing import Any

from mfrl.core.errors import InputError
from mfrl.core.settings import parse
from mfrl.runs.directory import CONFIG, read_config
from mfrl.training.config import Budget, TrainConfig
from mfrl.training.session import train

FREE_ON_RESUME = ("checkpoint_seconds", "report_seconds")


def run(values: dict[str, Any]) -> None:
    """With `resume`, `values` holds only the keys that the user typed."""
    values = dict(values)
    resume = values.pop("resume", None)
    config = resumed(Path(str(resume)).expanduser(), values) if resume else parse(TrainConfig, values)
    train(config, resume=bool(resume))


def resumed(directory: Path, typed: dict[str, Any]) -> TrainConfig:
    saved = read_config(directory) | {"run_dir": str(directory)}
    env = parse(TrainConfig, saved, f"{directory / CONFIG} is damaged: ").env
    # Importing a module runs its code, so a file alone may not ask for that.
    if "id" in env and typed.get("env.id") != env["id"]:
        raise InputError(f"this run imports {env['id']!r}; if you trust that, resume it with env.id={env['id']}")
    if typed.keys() & Budget.model_fields.keys():
        saved |= Budget().model_dump()
    for key, value in typed.items():
        if key in (*Budget.model_fields, *FREE_ON_RESUME):
            saved[key] = value
        elif value != _lookup(saved, key) and (key, value) != ("device", "auto"):
            raise InputError(
                f"{key}={value} cannot change on resume, only the budget can: start a new run with init_from"
            )
    return parse(TrainConfig, saved)


def _lookup(config: Any, key: str) -> Any:
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config
