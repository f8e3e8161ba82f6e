# @package algo
replay: 3  # an action's worth depends on what the others do now, so old steps mislead
# Large steps at a low temperature would throw everyone onto one action, after which no other is tried.
learning_rate: {start: 2.0e-3}
temperature: {start: 0.5, end: 0.004, until: 0.9}
