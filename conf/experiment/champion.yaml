# @package _global_
default_budget: {minutes: null, steps: 360000000}
workers: 1
worlds: 640
batch_size: 8192
algo:
  entropy: {start: 0.04, end: 0.002}
env:
  map_size: 35  # an army that wins a small fight also wins large ones
  jitter: 4
  scatter: 0.1
