defaults:
  - battle_q
