# @package _global_
# Move `damping` of the way to the response.
solver: damped_fixed_point
