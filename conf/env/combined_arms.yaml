defaults:
  - battle
  - _self_

name: combined_arms
