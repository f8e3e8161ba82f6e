# @package algo
defaults:
  - armies_actor_critic
  - _self_
  - optional battle@_here_: ${algo}  # what differs for that learner

suited_rewards: shaped  # for env.rewards
# If `blind`, the neighbours' advantages are measured from a value that has not seen this step's choices.
sharing: {after: 1000, warm_up: 2000, blind: true}
entropy: {start: 0.05, end: 0.004}  # a policy that narrows early ends weaker
