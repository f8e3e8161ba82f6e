name: sis
contagion: 0.8  # the chance of infection, for each unit of the infected share
outside: 0.01  # the chance of infection from outside the population
shield: 0.1  # the share of contagion that reaches those who keep their distance
recovery: 0.3
distancing_cost: 0.3
gamma: 0.9
lam: 0.1
