# @package _global_
evaluation:
  agents: 1000  # in each population
