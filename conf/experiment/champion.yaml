# @package _global_
default_budget: {minutes: null, steps: 40000000}
workers: 1
network:
  hidden: [256, 128]
algo:
  reuse: 2.0
  entropy: {start: 0.03}
env:
  jitter: 4
  scatter: 0.1
  reward_changes: {wound: -0.2}  # a careful army keeps its formation on large maps
