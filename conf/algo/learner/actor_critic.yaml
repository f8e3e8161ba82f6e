# @package algo
learner: actor_critic
rollout: 16           # steps between rounds of learning, if memory_mb allows
field_in_actor: false
gae_lambda: 0.9
critic_weight: 0.5
entropy: {start: 0.02, end: 0.002}
clip: 0.2
mirror: null          # {alpha, eta}: the mirror step in place of the clipped ratio
