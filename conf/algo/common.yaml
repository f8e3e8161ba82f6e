# The discount, the learning rate and the other keys that depend on the environment are in conf/tuning/.
max_grad_norm: 1.0
normalise: false      # observations and rewards, by running statistics. True for environments of your own
reuse: 1.0            # how often each sample is trained on, on average
sequence: 32          # with memory, the steps that a gradient flows back through
mean_field:
  kind: ${default_mean_field.fixed}  # intention, learned_intention, action, learned, shares, learned_shares or none
  # Of intention and learned_intention:
  waves: 8
  # Of action, the paper's, and learned:
  over: neighbours    # or army
  radius: 6
  iterations: 1       # above 1, the mean action is iterated within each step
  # Of the learned embeddings:
  size: 32
  rank_penalty: 0.01  # but for learned_shares
