name: ring
n: 32  # cells on each axis
dimensions: 1
horizon: 15  # so 16 decisions
slip: 0.1  # the chance of landing one cell to each side of the aim
attraction: 2.0  # the cost of each unit of distance from the middle
aversion: 8.0  # the cost of sharing a cell with the whole population
move_cost: 0.05
start: 0.15  # the centre of the initial bell curve; solver=master draws its own
spread: 0.08
gamma: 1.0
lam: 0.05
