defaults:
  - common
  - learner: q
  - _self_

name: mfq
