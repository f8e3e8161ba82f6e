# @package algo
# The discount is the game's, and a rollout is one whole game.
defaults:
  - general_q
  - _self_

learning_rate: {start: 4.0e-3, end: 2.0e-5}
muon: 1
replay: 128
temperature: {start: 0.3, end: 0.0005}  # beyond the game's own
mean_field: {size: 16}
