# @package algo
defaults:
  - general_q
