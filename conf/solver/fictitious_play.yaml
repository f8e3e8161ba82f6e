# @package _global_
# Respond to the mean of all past responses.
solver: fictitious_play
