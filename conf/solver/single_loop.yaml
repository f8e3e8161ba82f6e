# @package _global_
# Xie et al.'s: in each iteration some agents play, and the policy takes one mirror step.
solver: single_loop
