defaults:
  - hydra_settings
  - _self_

runs: ???    # each a run, a directory of runs, or a pattern
metrics: []  # for the figure and the tables. None: the main ones. The CSV has all
out: null    # null: a new directory under runs/
