# @package algo
defaults:
  - general_q
  - _self_

normalise: false
learning_rate: {start: 1.0e-4, end: 1.0e-4}
reuse: 2.0
replay: 156  # 80,000 transitions for each army
target_rate: 0.005
temperature: {start: 1.0, end: 0.01}
