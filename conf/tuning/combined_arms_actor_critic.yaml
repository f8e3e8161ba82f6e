# @package algo
defaults:
  - armies_actor_critic
