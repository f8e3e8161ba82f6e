# @package _global_
evaluation:
  agents: 1000  # in each population
tolerance: 0.5
