defaults:
  - match
  - _self_

games: 200    # for each pair of players
group: false  # true: runs that differ only by seed count as one player, with intervals over the seeds
out: null     # null: a new directory under runs/
