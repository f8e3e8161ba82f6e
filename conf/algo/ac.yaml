defaults:
  - mfac
  - _self_

name: ac
mean_field:
  kind: none
