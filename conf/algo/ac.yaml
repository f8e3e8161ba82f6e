defaults:
  - mfac
  - _self_

name: ac
suited_rewards: shaped  # in battle. With no mean field, the actor-critic does better on these
mean_field:
  kind: none
