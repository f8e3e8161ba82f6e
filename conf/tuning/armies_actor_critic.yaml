# @package algo
# For every kind of battle. combined_arms takes these as they are.
discount: 0.9
learning_rate: {start: 4.0e-3, end: 1.0e-4}
muon: 2               # the hidden layers' steps by Muon, as a multiple of Adam's. 0: Adam alone
rollout: 4            # steps between rounds of learning, if memory_mb allows
sequence: 8
gae_lambda: 0.7
critic: value         # or q, which also takes the agent's own action
# Of the advantages of allies and enemies nearby. The weight is 0 for `after` updates, and rises over `warm_up`.
sharing: {weight: 1.0, after: 2500, warm_up: 2500}
