# @package algo
# For every kind of battle. combined_arms takes these as they are.
discount: 0.9
learning_rate: {start: 3.0e-3, end: 1.0e-4}
muon: 1               # the hidden layers' steps by Muon, as a multiple of Adam's. 0: Adam alone
rollout: 4            # steps between rounds of learning
sequence: 4
replay: 32            # steps kept, if memory_mb allows
temperature: {start: 0.06, end: 0.015}
target_rate: 0.05
mean_field: {waves: 16}
