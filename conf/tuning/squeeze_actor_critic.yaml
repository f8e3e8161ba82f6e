# @package algo
learning_rate: {start: 3.0e-2}  # large steps part the agents into fixed roles, which steadies the sum
entropy: {start: 0.1, end: 0.0, until: 0.2}
