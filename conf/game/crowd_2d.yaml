name: crowd
n: 24  # grid points on each axis
step: 0.08
noise: 0.04
sites: [[0.25, 0.3], [0.65, 0.6]]
heights: [1.0, 0.8]
site_width: 0.15
kernel_width: 0.1  # how far congestion reaches
congestion: 3.0
move_cost: 0.05
gamma: 0.9
lam: 0.2
