learner: advantage_q      # or q, the paper's loss. Unless you set `replay`, this one keeps three rollouts
gap: {start: 5, end: 25}  # how many times their true size the advantages are. It rises as they are shared
sharing: {weight: 1.0, after: 1000, warm_up: 2000, blind: true}  # as for the actor-critics
gae_lambda: 0.7           # of the neighbours' advantages
temperature: {end: 0.01}
