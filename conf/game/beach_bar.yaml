name: beach_bar
n: 20  # cells on the ring
bar: 7  # the bar's cell
slip: 0.1  # the chance of landing one cell to either side
move_cost: 0.05
aversion: 0.4  # the cost of a cell of average density
gamma: 0.9
lam: 0.1
