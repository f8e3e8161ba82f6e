"""A player of your own: any PyTorch module, here one on MAgent2's 13 x 13 x 5 observations.

python torch_opponent.py
mfrl evaluate plugins=[torch_opponent.py] "players=[brawler,hold,champion]" games=10
mfrl train plugins=[torch_opponent.py] "self_play.rivals=[brawler]"
"""

import torch
from torch import nn

import mfrl
from mfrl.players import Player

CENTRE, ENEMY, ENEMY_HEALTH = 6, 3, 4
MOVES = [(x, y) for y in range(-2, 3) for x in range(-2, 3) if x * x + y * y <= 4]
ATTACKS = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]


@torch.no_grad()
def brawler_network():
    """Set by hand, to head for the enemies in view and strike the weakest. Load your trained weights here instead."""
    weights = torch.zeros(21, 13, 13, 5)
    offsets = torch.arange(13) - CENTRE
    for action, (x, y) in enumerate(MOVES):
        weights[action, :, :, ENEMY] = 0.01 * (x * offsets + y * offsets[:, None])
    for action, (x, y) in enumerate(ATTACKS, len(MOVES)):
        weights[action, CENTRE + y, CENTRE + x, [ENEMY, ENEMY_HEALTH]] = torch.tensor([100.0, -10.0])
    network = nn.Sequential(nn.Flatten(), nn.Linear(13 * 13 * 5, 21, bias=False))
    network[1].weight.copy_(weights.flatten(1))
    return network


@mfrl.register("brawler")
class Brawler(Player):
    def __init__(self, worlds, random):
        super().__init__(worlds, random)
        self.network = brawler_network().to(worlds.device)

    @torch.no_grad()
    def act(self, mine):
        """`mine` marks the agents to play, (worlds, agents). The actions have that shape too."""
        q = self.network(self.worlds.observe()[mine])
        q += 1e-3 * torch.rand(q.shape, generator=self.random, device=q.device)  # breaks ties
        return torch.zeros_like(mine, dtype=torch.int64).masked_scatter(mine, q.argmax(1))


if __name__ == "__main__":
    mfrl.train("battle", "self_play.rivals=[brawler]", "self_play.pool=1", "self_play.past_share=0.5", steps=500_000)
