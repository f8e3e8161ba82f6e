# @package algo
discount: 0.9
learning_rate: {start: 3.0e-3, end: 1.0e-4}
rollout: 4            # steps between rounds of learning
replay: 32            # steps kept, if memory_mb allows
temperature: {start: 0.1, end: 0.03}
target_rate: 0.05
