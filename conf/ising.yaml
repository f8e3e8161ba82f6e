defaults:
  - hydra_settings
  - _self_

temperatures: [0.6, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.5, 2.0]
size: 20
algo: mfq       # or mfac, il or ac
cycles: null    # of training at each temperature; null is the default of mfrl train env=ising
final_cycles: 4000  # of measuring; near the critical point the spins change slowly
sweeps: 50000   # of the Metropolis simulation
seed: 0
device: auto
run_dir: null   # null: a new directory under runs/
