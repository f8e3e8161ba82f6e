"""Jobs on several cores, in forks of this process."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread
from typing import Any

import joblib
import torch

# A fork starts at once, where a new interpreter would spend seconds importing torch.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
MOST_PROCESSES = 8
LARGE_WORLD = 50_000  # agents; one process with threads then saves a copy of it per core
_inherited: list[Callable[[], Any]] = []  # in a fork, which so needs no pickle of them


def usable_cores() -> int:
    return min(joblib.cpu_count(only_physical_cores=True), torch.get_num_threads())


def processes_for(in_sweep: bool) -> int:
    """Of a command. In a sweep, the launcher decides what runs side by side."""
    return 1 if in_sweep else min(usable_cores(), MOST_PROCESSES)


@contextmanager
def side_by_side(jobs: Sequence[Callable[[], Any]], processes: int) -> Iterator[Iterator[Any]]:
    """Their results, in order. With forks they start at once, and else each runs when its result is asked for."""
    if processes < 2 or START_METHOD != "fork":
        yield (job() for job in jobs)
        return
    pool = ProcessPoolExecutor(min(processes, len(jobs)), multiprocessing.get_context("fork"), _begin, (jobs,))
    try:
        yield pool.map(_do, range(len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(jobs: Sequence[Callable[[], Any]]) -> None:
    _inherited.extend(jobs)
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # with no traceback
    Thread(target=_end_with_the_parent, daemon=True).start()


def _end_with_the_parent() -> None:
    """Or an orphan would wait for ever, and hold the run's lock."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _do(index: int) -> Any:
    return ThreadPoolExecutor(1).submit(_inherited[index]).result()  # OpenMP's threads are lost to the old one
