cpu: {agents: 64}  # in 8 worlds or more, unless a budget of steps is too small for so many
