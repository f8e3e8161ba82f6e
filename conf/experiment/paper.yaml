# @package _global_
# The battle of Yang et al. (2018), with the network and settings of their code. Add algo=mfac, il or ac for the rest.
defaults:
  - override /algo: mfq
  - override /tuning: paper_${algo/learner}
  - _self_

default_budget: {minutes: null, games: 2000}
worlds: 8
workers: 1
batch_size: 64
compile: false
env:
  map_size: 40
  max_cycles: 400
  rewards: scenario
  jitter: 0
  scatter: 0
  view: magent2
  mask_attacks: false
  target_hits: false
default_mean_field: {fixed: action, learned: learned}
network:
  convolutions: [[32, 3, 1], [32, 3, 1]]
  image_hidden: [256]
  feature_hidden: [32]
  field_hidden: [64, 32]
  hidden: [128, 64]
self_play:
  shared: false
algo:
  mean_field:
    over: army
