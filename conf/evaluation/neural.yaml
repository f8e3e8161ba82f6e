# @package _global_
defaults:
  - override /embedding: neural

evaluation:
  name: neural
  agents: 10000
  hidden: 32
  learning_rate: 0.002  # of the hidden layers
  ridge: 0.3  # damps the least-squares steps of the heads
iterations: 1200
check_every: 50
alpha_lam: 0.015  # the mirror step alpha, times the game's lam
beta: 0.05  # the chance that an agent plays in an iteration
average: 0.5  # report the mean over this last share of the iterations; 0 stops on convergence
tolerance: 0.1
