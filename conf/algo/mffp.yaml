defaults:
  - mfac
  - /self_play@_global_.self_play: fictitious
  - _self_

name: mffp
mean_field:
  kind: learned
entropy: {start: 0.02, end: 0.005}  # the paper's lambda
mirror: {alpha: 5.0, eta: 0.001}
