defaults:
  - common
  - learner: actor_critic
  - _self_

name: mfac
suited_rewards: shaped  # in battle. With shared advantages, the actor-critics do better on these
