defaults:
  - mfac
  - /self_play@_global_.self_play: fictitious
  - _self_

name: mffp
mean_field:
  kind: ${default_mean_field.learned}
reuse: 2.0
mirror: {alpha: 0.5, eta: 0.0, estimate: samples}  # `entropy` is the paper's lambda
