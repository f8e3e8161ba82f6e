learner: advantage_q
gap: {start: 5, end: 25}  # how many times their true size the advantages are. It rises as they are shared
gae_lambda: 0.7           # of the neighbours' advantages
sharing: {weight: 1.0, after: 1000, warm_up: 2000, blind: true}
replay: 12
temperature: {end: 0.01}
