# @package algo
defaults:
  - general_q
  - _self_

discount: 0
normalise: false
rollout: 1
reuse: 0.5
replay: 3  # an action's worth depends on what the others do now, so old steps mislead
# Large steps at a low temperature would throw everyone onto one action, after which no other is tried.
learning_rate: {start: 2.0e-3, end: 1.0e-5}
temperature: {start: 0.5, end: 0.004, until: 0.9}
