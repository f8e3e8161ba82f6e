# @package _global_
# Respond to the last response.
solver: fixed_point
