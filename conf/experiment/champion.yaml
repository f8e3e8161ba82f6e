# @package _global_
defaults:
  - override /algo: mfq
  - _self_

default_budget: {minutes: null, steps: 45000000}
workers: 1
network:
  hidden: [256, 128]
