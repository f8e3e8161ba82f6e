name: crowd
n: 200  # grid points
step: 0.08
noise: 0.04
sites: [0.25, 0.65]
heights: [1.0, 0.8]
site_width: 0.1
kernel_width: 0.06  # how far congestion reaches
congestion: 2.0
move_cost: 0.05
gamma: 0.9
lam: 0.2
