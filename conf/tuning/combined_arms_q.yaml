# @package algo
defaults:
  - battle_q
