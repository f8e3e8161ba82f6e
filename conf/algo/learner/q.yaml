# @package algo
learner: q
