# The discount, the learning rate and the other keys that depend on the environment are in conf/tuning/.
max_grad_norm: 1.0
reuse: 1.0            # how often each sample is trained on, on average
mean_field:
  kind: action        # none, action (the mean action) or learned (an embedding of the neighbours)
  over: neighbours    # or army
  radius: 6
  iterations: 1       # above 1, the mean action is iterated within each step
  waves: 8
  size: 16            # of the learned embedding
  rank_penalty: 0.01
