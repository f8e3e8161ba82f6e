# @package algo
# For environments other than battles. The other files here start from this one, or from armies_actor_critic.
discount: 0.95
normalise: true
learning_rate: {start: 1.0e-3, end: 5.0e-5}
muon: 0
mean_field: {waves: 4}
rollout: 16
gae_lambda: 0.9
critic: q
sharing: {weight: 0}
