# @package algo
defaults:
  - general_actor_critic
