"""Progress in a terminal, or as plain lines when the output is piped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

PLAIN_SECONDS, QUIET_SECONDS = 10, 1


class Display:
    def __init__(self, title: str) -> None:
        self.console = Console(markup=False, highlight=False, soft_wrap=True)
        self._title = title
        self._bar = Progress(
            BarColumn(12), TextColumn("{task.description}", markup=False), console=self.console, auto_refresh=False,
            disable=not self.console.is_terminal,
        )  # fmt: skip
        self._task = self._bar.add_task("", total=1)
        self._printed = -float("inf")

    def __enter__(self) -> Self:
        self.console.print(self._title)
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.console.is_terminal:
            self._bar.stop()

    def say(self, *lines: str) -> None:
        """Print below the bar, which stops there."""
        self.__exit__()
        for line in lines:
            self.console.print(line)

    @contextmanager
    def waiting(self, title: str) -> Iterator[Callable[[str], None]]:
        """Yields a function that says how far some further work has come, if that takes more than a moment."""
        due = time.monotonic() + QUIET_SECONDS

        def note(text: str) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + PLAIN_SECONDS / 2
                self.console.print(f"{title}: {text}")

        yield note

    def show(self, spent: float, seconds: float, rate: float, note: str) -> None:
        left = timedelta(seconds=round(seconds * (1 - spent) / spent)) if spent else "?"
        line = f"{spent:4.0%} | {rate:,.0f} agent-steps/s | {left} left" + (f" | {note}" if note else "")
        if self.console.is_terminal:
            self._bar.update(self._task, completed=spent, description=line, refresh=True)
        elif time.monotonic() - self._printed >= PLAIN_SECONDS or spent >= 1:
            self._printed = time.monotonic()
            self.console.print(line)
