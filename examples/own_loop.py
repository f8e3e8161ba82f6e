"""A training loop of your own on the batched engine: a plain actor-critic in self-play, with none of our trainer.

python own_loop.py
"""

import torch
from torch import nn

import mfrl.envs

STEPS, DISCOUNT = 400, 0.9

torch.manual_seed(0)
worlds = mfrl.envs.make("battle", worlds=32, map_size=24, max_cycles=60, rewards="shaped", jitter=2)
observer = worlds.observer()  # the compact view; `worlds.observe()` gives MAgent2's
spec = observer.spec
network = nn.Sequential(nn.Linear(spec.features, 64), nn.ReLU(), nn.Linear(64, 1 + spec.actions))
optimiser = torch.optim.Adam(network.parameters(), 5e-3)


def judge(observation):
    """Each slot's value, and its policy. Slots are worlds times agents, flat."""
    output = network(observation.features * spec.scale)
    logits = output[:, 1:].masked_fill(~observation.action_mask, -1e9)
    return output[:, 0], torch.distributions.Categorical(logits=logits)


observation, paid = observer.observe(worlds), []
for step in range(1, STEPS + 1):
    value, policy = judge(observation)
    choices, acted = policy.sample(), worlds.acting.flatten()
    # Choices are in each agent's own frame, and `actions` turns them into the map's.
    reward, terminated = worlds.play(observation.actions(choices.view(worlds.alive.shape)))
    observation = observer.observe(worlds)
    with torch.no_grad():
        target = reward.flatten() + DISCOUNT * judge(observation)[0] * ~terminated.flatten()

    advantage = target - value
    losses = 0.5 * advantage.square() - advantage.detach() * policy.log_prob(choices) - 0.01 * policy.entropy()
    optimiser.zero_grad()
    losses[acted].mean().backward()
    optimiser.step()

    if worlds.finished.any():  # only now, so that the last state of each game was valued above
        worlds.restart(worlds.finished.clone())
        observation = observer.observe(worlds)
    paid.append(reward.flatten()[acted].mean())
    if step % 100 == 0:
        print(f"step {step}: {torch.stack(paid[-100:]).mean():.3f} reward per agent-step")
