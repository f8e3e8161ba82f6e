# @package algo
# The discount is the game's, and a rollout is one whole game.
defaults:
  - general_actor_critic
  - _self_

learning_rate: {start: 6.0e-3, end: 2.0e-5}
muon: 1
reuse: 1.0
gae_lambda: 0.8
critic: value
entropy: {start: 0.02, end: 0.0, until: 0.5}  # beyond the game's own
mean_field: {size: 16}
