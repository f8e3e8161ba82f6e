"""The batched engine beside MAgent2's C++, on one core, in agent-steps per second."""

from itertools import cycle

from common import magent2_engine, side_by_side

# isort: split
import numpy as np
import torch

import mfrl.envs


def batched_engine(worlds, map_size, observe):
    battle = mfrl.envs.make("battle", worlds=worlds, map_size=map_size, max_cycles=10**9)
    alive = battle.alive.numpy()  # for a count that costs as little as MAgent2's
    draws = cycle(torch.randint(21, (61, *battle.alive.shape)))

    def step():
        if observe:
            battle.observe()
        acted = np.count_nonzero(alive)
        battle.step(next(draws))
        return acted

    return step


if __name__ == "__main__":
    print("| Worlds | Map | Observations | mfrl | MAgent2 | Ratio |\n|---|---|---|---|---|---|")
    for worlds, map_size in ((64, 45), (1, 400), (1, 45), (7, 130)):
        for observe in (True, False):
            ours, theirs = side_by_side(*(make(worlds, map_size, observe) for make in (batched_engine, magent2_engine)))
            rates = f"{ours / 1e6:.2f} M | {theirs / 1e6:.2f} M | {ours / theirs:.1f}"
            print(f"| {worlds} | {map_size} | {'yes' if observe else 'no'} | {rates} |")
