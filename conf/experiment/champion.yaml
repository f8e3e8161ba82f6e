# @package _global_
# `make champion` trains the rivals first.
default_budget: {minutes: null, steps: 190000000}
network:
  hidden: [256, 128]
env:
  max_cycles: 100
  scatter: 0.2
  reward_changes: {kill: 1, death: -2}
self_play:
  rivals: [runs/sparring/0, runs/sparring/1, runs/sparring/2]
  past_share: 0.85
  pool: 1
  renewal: 0.01
  seats: 2
algo:
  discount: 0.97
  gae_lambda: 0.8
  learning_rate: {start: 2.0e-3, end: 2.0e-5}
  entropy: {start: 0.02, end: 0.001}
