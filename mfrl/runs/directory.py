"""A run's directory, which one process at a time may write."""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import FileLock, Timeout

from mfrl.core.errors import InputError
from mfrl.runs.files import FORMAT, check_format, write_json, write_text

CONFIG = "config.yaml"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SUMMARY = "summary.json"


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    @contextmanager
    def create(cls, path: str | Path) -> Iterator[Self]:
        """Hold a directory that has no run in it yet."""
        with cls.hold(path) as run:
            if any((run.path / name).exists() for name in (CONFIG, POLICY, CHECKPOINT, SUMMARY)):
                raise InputError(f"{path} already holds a run: choose another run_dir (mfrl train resume=DIR goes on)")
            yield run

    @classmethod
    @contextmanager
    def hold(cls, path: str | Path) -> Iterator[Self]:
        """Lock a directory. The system drops the lock if the process dies."""
        path = Path(path).expanduser()
        lock = FileLock(path / ".lock", blocking=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"another process is writing the run in {path}") from None
        except OSError as error:
            raise InputError(f"cannot write a run in {path}: {error.strerror}") from None
        try:
            yield cls(path)
        finally:
            lock.release()

    def write_config(self, config: Mapping[str, Any]) -> None:
        write_text(
            self.path / CONFIG, yaml.safe_dump({"format": FORMAT, **config}, sort_keys=False, allow_unicode=True)
        )

    def write_json(self, name: str, values: Mapping[str, Any]) -> None:
        write_json(self.path / name, values)


def fresh_path() -> Path:
    return Path("runs") / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def read_config(directory: Path) -> dict[str, Any]:
    """Read a run's config as plain data: no tag or interpolation in it is evaluated."""
    path = directory / CONFIG
    if not path.is_file():
        raise InputError(f"{directory} holds no run: it has no {CONFIG}")
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is damaged: {' '.join(str(error).split())}") from None
    check_format(path, config.pop("format", None) if isinstance(config, dict) else None)
    return config
