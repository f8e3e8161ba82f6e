"""Time and memory for 20 steps of one world under the champion, from 100 agents to a million."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

STEPS = 20


def play(map_size):
    import mfrl.envs

    battle = mfrl.envs.make("battle", map_size=map_size)
    player = mfrl.load_policy("champion").player(battle)
    battle.play(player(battle.alive))  # loads the kernels
    battle.reset()
    agents, acted, start = int(battle.alive.sum()), 0, time.perf_counter()
    for _ in range(STEPS):
        acted += int(battle.acting.sum())
        battle.play(player(battle.acting))
    return agents, time.perf_counter() - start, acted, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    print("| Map | Agents | 20 steps | Per agent-step | Peak memory |\n|---|---|---|---|---|")
    for size in (36, 112, 355, 1120, 3540):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # so that each has its own peak
            agents, seconds, acted, peak = fresh.submit(play, size).result()
        print(f"| {size} | {agents:,} | {seconds:.2f} s | {seconds / acted * 1e6:.2f} µs | {peak:.2f} GB |", flush=True)
