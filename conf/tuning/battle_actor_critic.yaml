# @package algo
discount: 0.9
rollout: 8
gae_lambda: 0.7
learning_rate: {start: 4.0e-3}
