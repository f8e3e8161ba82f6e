# @package algo
defaults:
  - general_actor_critic
  - _self_

learning_rate: {start: 4.0e-3, end: 2.0e-5}
gae_lambda: 0.7
critic: value
entropy: {start: 0.02, end: 0.0, until: 0.5}  # beyond the game's own
mean_field: {size: 16}
