# @package algo
discount: 0.9
learning_rate: {start: 4.0e-3, end: 1.0e-4}
rollout: 8            # steps between rounds of learning, if memory_mb allows
gae_lambda: 0.7
critic: q             # or value, which ignores the agent's own action
