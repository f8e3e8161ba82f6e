# @package algo
defaults:
  - general_actor_critic
  - _self_

discount: 0
normalise: false
rollout: 1
reuse: 0.5
learning_rate: {start: 3.0e-2, end: 1.0e-5}  # large steps part the agents into fixed roles, which steadies the sum
entropy: {start: 0.1, end: 0.0, until: 0.2}
