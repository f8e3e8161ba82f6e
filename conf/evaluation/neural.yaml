# @package _global_
defaults:
  - override /embedding: neural

evaluation:
  name: neural
  agents: 4096
  hidden: 64
  learning_rate: 0.003
  gradient_steps: 2
iterations: 2000
check_every: 100
alpha_lam: 0.02  # the mirror step alpha, times the game's lam
beta: 0.125  # the chance that an agent plays in an iteration
average: 0.5  # report the mean over this last share of the iterations; 0 reports the last and stops early
tolerance: 0.1
