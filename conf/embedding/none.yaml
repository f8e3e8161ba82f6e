# The master policy is blind to the population.
name: none
