# @package _global_
evaluation:
  name: exact
iterations: 10000  # at most
check_every: null  # 25 in a stationary game, and 1 with a horizon
alpha_lam: 0.5  # the mirror step alpha, times the game's lam
beta: 0.05  # the chance that an agent plays in an iteration
average: 0.0  # report the mean over this last share of the iterations; 0 stops on convergence
tolerance: null  # a residual of 1e-8 in a stationary game, and an exploitability of at most 1e-4 with a horizon
