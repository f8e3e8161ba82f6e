"""Timing that the benchmarks share. Import it first: it holds the process to one thread."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import statistics
import time
from collections.abc import Callable

import numpy as np


def side_by_side(*contenders: Callable[[], float], rounds: int = 5, seconds: float = 0.3) -> list[float]:
    """The median rate of each contender, which does some work and returns how much. They take turns."""
    rates = [[] for _ in contenders]
    for work in contenders:
        work()
    for _ in range(rounds):
        for work, measured in zip(contenders, rates, strict=True):
            done, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                done += work()
            measured.append(done / elapsed)
    return [statistics.median(measured) for measured in rates]


def magent2_engine(worlds: int, map_size: int, observe: bool) -> Callable[[], int]:
    """One step of MAgent2's C++, called directly, with random actions drawn beforehand."""
    from magent2.environments import battle_v4

    games = [battle_v4.parallel_env(map_size=map_size) for _ in range(worlds)]
    draws = np.random.default_rng(0).integers(21, size=(61, games[0].max_num_agents), dtype=np.int32)
    turn = 0

    def step() -> int:
        nonlocal turn
        acted = 0
        for game in games:
            engine, turn = game.env, turn + 1
            for side, handle in enumerate(game.handles):
                if observe:
                    engine.get_observation(handle)
                count = engine.get_num(handle)
                engine.set_action(handle, draws[(turn + 7 * side) % len(draws), :count])
                acted += count
            engine.step()
            for handle in game.handles:
                engine.get_reward(handle)
            engine.clear_dead()
        return acted

    return step
