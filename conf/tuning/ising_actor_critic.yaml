# @package algo
defaults:
  - general_actor_critic
  - _self_

discount: 0
normalise: false
rollout: 8
reuse: 0.1
learning_rate: {start: 1.0e-2, end: 1.0e-4}
# The mirror step settles on softmax(Q / entropy), so the entropy's weight is the physical temperature.
field_in_actor: true
mirror: {alpha: 0.1, eta: 0.0, estimate: critic}
entropy:
  start: 1.5
  end: ${env.temperature}
  until: 0.7
