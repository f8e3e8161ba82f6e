# Learned together with the reward model.
name: neural
size: 16
hidden: 32
layers: 2
