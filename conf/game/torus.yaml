defaults:
  - ring
  - _self_

n: 10
dimensions: 2
horizon: 9
slip: 0.05
aversion: 20.0
