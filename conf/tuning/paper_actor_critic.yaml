# @package algo
defaults:
  - general_actor_critic
  - _self_

normalise: false
learning_rate: {start: 1.0e-4, end: 1.0e-4}
rollout: 32
