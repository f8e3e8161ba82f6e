name: linear_quadratic
n: 64  # cells, which are the unit of every length below
reach: 10  # the longest push
horizon: 8
noise: 1.0  # the deviation of each step's normal shock
effort: 0.5  # each step costs effort * push^2 / 2
flocking: 0.1  # and flocking * (x - the population's mean)^2 / 2
pull: 0.2  # the last also costs pull * (x - target)^2 / 2
target: 44.0
start: 20.0  # the mean of the initial normal population
spread: 3.0
lam: 1.0
