# @package algo
defaults:
  - battle_q
  - _self_

discount: 0.97  # the way round the walls is long
