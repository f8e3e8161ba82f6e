# @package algo
discount: 0.9
replay: 32
temperature: {start: 0.1, end: 0.03}
target_rate: 0.05
learning_rate: {start: 3.0e-3}
