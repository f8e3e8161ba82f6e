defaults:
  - match
  - _self_

out: null        # a .gif or .mp4. null: battle.gif, or battle-2.gif if that exists, and so on
pixels: 630      # across the map
fps: 8
every: 1         # steps per frame
