# Learned together with the reward model.
name: neural
size: 16
hidden: 64
