# Learned together with the reward model or the master policy.
name: neural
size: 16
hidden: 32
layers: 2
