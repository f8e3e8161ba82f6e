"""A plain PyTorch DQN on MAgent2's 13 x 13 x 5 observations, as a player.

python dqn.py
mfrl evaluate "players=[dqn:Player,rush,champion]" games=10
mfrl train "opponents=[dqn:Player]"
"""

import torch
from torch import nn


class Player:
    def __init__(self):
        self.network = nn.Sequential(nn.Conv2d(5, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 11 * 11, 21))
        # Yours is trained: self.network.load_state_dict(torch.load("dqn.pt"))

    def __call__(self, observations):
        """One army's observations by agent name, to its actions by name."""
        views = torch.stack([torch.as_tensor(view) for view in observations.values()])
        q = self.network(views.permute(0, 3, 1, 2))
        return dict(zip(observations, q.argmax(1).tolist(), strict=True))


if __name__ == "__main__":
    import mfrl

    mfrl.evaluate([Player, "rush"], games=4)
