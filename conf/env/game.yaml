# @package _global_
env:
  name: game
  game: ring      # a built-in game with a horizon
  options: null   # its parameters, for example {n: 64}
  id: null        # in place of those, a file or module of your own that defines `game`
  agents: 256     # of all the populations together

default_budget: {minutes: 2}
sizes:
  cpu: {agents: 8192, batch_size: 2048}
  cuda: {agents: 262144, batch_size: 65536}
default_mean_field: {fixed: shares, learned: learned_shares}
network:
  kind: steered
  hidden: [64, 64]
self_play:
  past_share: 0   # past selves would be a part of the population that the policy should be
report_seconds: 5
