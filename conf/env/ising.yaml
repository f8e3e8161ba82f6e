# @package _global_
env:
  name: ising
  size: 20
  temperature: 0.8
  turns: checkerboard   # or together: all at once, which is not the Ising model's physics
  max_cycles: null

default_budget: {minutes: null, cycles: 3000}  # a torus that is cooled faster freezes into stripes
sizes:
  cpu: {agents: 2400, batch_size: 512}
  cuda: {agents: 102400, batch_size: 16384}
default_mean_field: {fixed: action, learned: learned}
network:
  hidden: [16]
report_seconds: 0.5
