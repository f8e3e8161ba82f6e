defaults:
  - common
  - learner: actor_critic
  - _self_

name: mfac
