# What `evaluate` and `render` share.
defaults:
  - hydra_settings
  - env: battle
  - _self_

players: [champion, rush]  # run directories, champion, the bots random, hold and rush, or players from plugins
seed: 0
device: auto
env:  # the standard start, and games long enough to finish
  max_cycles: 300
  rewards: scenario
  jitter: 0
  scatter: 0
