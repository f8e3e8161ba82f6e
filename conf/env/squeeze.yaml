# @package _global_
env:
  name: squeeze
  agents: 1000
  mu: 400
  sigma: 200
  signal: marginal      # what the learner is paid: marginal, log (log G) or payoff (G, which underflows)
  max_cycles: null

default_budget: {minutes: null, cycles: 1200}
sizes:
  cpu: {agents: 2000, batch_size: 1024}
  cuda: {agents: 64000, batch_size: 32768}
default_mean_field: {fixed: action, learned: learned}
network:
  hidden: [32]
report_seconds: 0.5
