defaults:
  - match
  - _self_

out: battle.gif  # or .mp4
pixels: 630      # across the map
fps: 8
every: 1         # steps per frame
