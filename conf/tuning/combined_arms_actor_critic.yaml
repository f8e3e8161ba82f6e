# @package algo
defaults:
  - battle_actor_critic
