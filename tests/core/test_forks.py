"""Jobs side by side."""

import multiprocessing
import os
import time

import pytest

from mfrl.core.errors import InputError
from mfrl.core.forks import START_METHOD, side_by_side

pytestmark = pytest.mark.skipif(START_METHOD != "fork", reason="needs forks")


def refuse():
    raise InputError("no")


def test_results_come_in_order_from_other_processes():
    with side_by_side([lambda number=number: (number, os.getpid()) for number in range(5)], 2) as results:
        numbers, processes = zip(*results, strict=True)
    assert numbers == (0, 1, 2, 3, 4) and os.getpid() not in processes


@pytest.mark.parametrize(("job", "error"), [(refuse, InputError), (lambda: os.kill(os.getpid(), 9), ChildProcessError)])
def test_one_failure_ends_the_rest(job, error):
    before = set(multiprocessing.active_children())
    with pytest.raises(error), side_by_side([job, *[lambda: time.sleep(600)] * 9], 2) as results:
        list(results)
    assert set(multiprocessing.active_children()) <= before
