"""Jobs on several cores, in forks of this process."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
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
    lifeline = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("fork")
    # The pipe closes first, so that an error or a Ctrl-C need not wait for the jobs.
    with (
        ProcessPoolExecutor(min(processes, len(jobs)), context, _begin, (jobs, *lifeline)) as pool,
        lifeline[0],
        lifeline[1],
    ):
        try:
            # Not `map`, which cancels: before Python 3.12, a cancelled job crashes a pool whose forks have ended.
            yield map(Future.result, [pool.submit(_do, index) for index in range(len(jobs))])
        except BrokenProcessPool:
            raise ChildProcessError("one of this command's processes was killed: is there enough memory?") from None


def _begin(jobs: Sequence[Callable[[], Any]], lifeline: Connection, parents_end: Connection) -> None:
    _inherited.extend(jobs)
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    parents_end.close()
    Thread(target=_end_with, args=(lifeline,), daemon=True).start()


def _end_with(lifeline: Connection) -> None:
    """Also if the parent is killed, or an orphan would wait for ever, and hold the run's lock."""
    lifeline.poll(None)
    os._exit(0)


def _do(index: int) -> Any:
    return in_a_new_thread(_inherited[index])


def in_a_new_thread(work: Callable[..., Any], *arguments: Any) -> Any:
    """For a fork. OpenMP ties its threads to the one that started them, and a fork has lost them."""
    return ThreadPoolExecutor(1).submit(work, *arguments).result()
