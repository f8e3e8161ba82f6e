# @package algo
learner: q
rollout: 4            # steps between rounds of learning
replay: 128           # steps kept, if memory_mb allows
temperature: {start: 0.3, end: 0.01}
target_rate: 0.02
