# @package algo
defaults:
  - general_q
  - _self_

discount: 0
normalise: false
rollout: 8
reuse: 0.1
learning_rate: {start: 1.0e-2, end: 1.0e-4}
replay: 64
temperature:
  start: 1.5
  end: ${env.temperature}
  until: 0.7
