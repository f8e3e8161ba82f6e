# @package _global_
# A reckless army for the champion to train against: short-sighted, unafraid, and glad of any contact.
default_budget: {minutes: null, steps: 2000000}
workers: 1
network:
  hidden: [256, 128]
env:
  reward_changes: {death: 0, wound: 0.3}
algo:
  discount: 0.75
  gae_lambda: 0.5
  entropy: {start: 0.01, end: 0.0}
