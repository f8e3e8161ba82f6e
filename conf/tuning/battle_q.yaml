# @package algo
defaults:
  - armies_q
  - optional battle@_here_: ${algo}  # what differs for that learner
