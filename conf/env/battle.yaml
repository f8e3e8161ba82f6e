name: battle
map_size: 45
max_cycles: 120
team_sizes: null      # [red, blue]; null fills the scenario's usual start
rules: fair           # or magent2
rewards: ${oc.select:algo.suited_rewards,marginal}  # marginal, shaped, scenario (MAgent2's), or paper
reward_changes: null  # for example {death: -1}
jitter: 2             # how far each army's start may shift
scatter: 0.25         # the share of games with armies of any strength, anywhere
message_loss: 0       # the chance that an announced intention reaches nobody
view: compact         # or magent2
detail: 3.2           # the compact view pools the cells beyond this radius
mask_attacks: true
target_hits: true     # for the scorer of attacks
