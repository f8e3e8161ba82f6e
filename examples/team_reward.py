"""A reward of your own: each agent is paid partly for itself, and partly the mean of its army.

python team_reward.py
mfrl train plugins=[team_reward.py] env.rewards=team env.reward_changes.spirit=0.8
"""

import torch

import mfrl
from mfrl.envs import ShapedReward


@mfrl.register("team")
class TeamReward(ShapedReward):
    class Settings(ShapedReward.Settings):
        spirit: float = 0.3  # the army's part in each agent's pay

    def pay(self, step):
        """(worlds, agents). `step.reward` holds the shaped reward, which is zero for those who did not act."""
        means = []
        for army in (0, 1):
            members = step.acted & (step.team == army)
            means.append((step.reward * members).sum(1) / members.sum(1).clamp(min=1))
        return step.reward.lerp(torch.stack(means, 1)[:, step.team], self.settings.spirit)


if __name__ == "__main__":
    mfrl.train("battle", "env.rewards=team", steps=500_000)
