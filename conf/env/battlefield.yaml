defaults:
  - battle
  - _self_

name: battlefield
map_size: 80
max_cycles: 200
scatter: 0.5
