# @package _global_
# One policy for every initial population of a game with a horizon.
defaults:
  - override /embedding: neural

solver: master
master:
  populations: 8  # initial populations in each iteration
  held_out: 200  # others, on which exploitability is measured
  hidden: 64
  learning_rate: 0.02  # it falls to 0
iterations: 2000
check_every: 200
average: 0.0
tolerance: null  # 2% of the uniform policy's exploitability
