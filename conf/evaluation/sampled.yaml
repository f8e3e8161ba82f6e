# @package _global_
evaluation:
  name: sampled
  method: td  # or lstd
  agents: 40000
  learning_rate: 1.0  # the weight of the newest transitions
iterations: 4000
check_every: 100
alpha_lam: 0.002  # the mirror step alpha, times the game's lam
beta: 0.2  # the chance that an agent plays in an iteration
average: 0.5  # report the mean over this last share of the iterations; 0 stops on convergence
tolerance: 0.1
