# @package algo
defaults:
  - armies_q
