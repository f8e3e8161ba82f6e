# @package _global_
evaluation:
  name: exact
iterations: 10000  # at most
check_every: 25
alpha_lam: 0.5  # the mirror step alpha, times the game's lam
beta: 0.05  # the chance that an agent plays in an iteration
average: 0.0  # report the mean over this last share of the iterations; 0 reports the last and stops early
tolerance: 1.0e-8
