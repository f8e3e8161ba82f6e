# @package _global_
# Online mirror descent: each mirror step is taken among the policy's own population.
solver: mirror_descent
