defaults:
  - mfq
  - _self_

name: il
mean_field:
  kind: none
