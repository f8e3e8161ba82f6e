defaults:
  - battle_actor_critic
