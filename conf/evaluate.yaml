defaults:
  - match
  - _self_

games: null   # for each pair of players, or each line-up
default_games: {battles: 200, pettingzoo: 30}
group: false  # true: runs that differ only by seed count as one player, with intervals over the seeds
out: null     # null: a new directory under runs/
