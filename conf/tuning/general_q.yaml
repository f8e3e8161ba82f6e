# @package algo
# For environments other than battles. The other files here start from this one, or from armies_q.
discount: 0.95
normalise: true
learning_rate: {start: 1.0e-3, end: 5.0e-5}
muon: 0
mean_field: {waves: 4}
rollout: 4
replay: 2048
temperature: {start: 0.05, end: 0.0005}
target_rate: 0.3  # such runs have few updates, and a value travels one step further with each change of the target
