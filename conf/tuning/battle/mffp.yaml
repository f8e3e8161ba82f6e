reuse: 1.0
mirror: {alpha: 1.0}
entropy: {start: 0.05, end: 0.004}  # with no clipped ratio, the policy narrows much sooner
