# @package algo
replay: 3  # an action's worth depends on what the others do now, so old steps mislead
temperature: {start: 2.0, end: 0.004, until: 0.7}
