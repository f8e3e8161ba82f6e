# @package algo
rollout: 32
