"""Jobs on several cores, for when the workers of a run have nothing left to do."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from threading import Thread
from typing import Any

from mfrl.training import communicator

_inherited: list[Callable[[], Any]] = []  # in a fork, which so needs no pickle of them


def side_by_side(jobs: Sequence[Callable[[], Any]], processes: int) -> Generator[Any]:
    """Their results, in order. They run in forks of this process, where it has those."""
    if processes < 2 or communicator.START_METHOD != "fork" or communicator.launched_ranks():
        yield from (job() for job in jobs)
        return
    with ProcessPoolExecutor(min(processes, len(jobs)), multiprocessing.get_context("fork"), _begin, (jobs,)) as pool:
        yield from pool.map(_do, range(len(jobs)))


def _begin(jobs: Sequence[Callable[[], Any]]) -> None:
    _inherited.extend(jobs)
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
