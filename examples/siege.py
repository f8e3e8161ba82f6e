"""A scenario of your own: knights and archers, on either side of a wall with gates in it.

python siege.py
mfrl train plugins=[siege.py] env=siege run_dir=runs/siege
mfrl render plugins=[siege.py] env=siege "players=[runs/siege,rush]"
"""

import mfrl
from mfrl.envs import Battle, Rewards, Scenario, Unit


def wall_with_gates(size):
    return [(size // 2, y) for y in range(size) if y % 10 > 3]


@mfrl.register("siege")
class Siege(Battle):
    scenario = Scenario(
        "siege",
        units=(Unit(name="knight", health=20, speed=1), Unit(name="archer", health=4, reach=2)),
        rewards=Rewards(hit=1, kill=2, death=-1),
        map_size=30,
        walls=wall_with_gates,
    )


if __name__ == "__main__":
    mfrl.train("siege", steps=500_000)
