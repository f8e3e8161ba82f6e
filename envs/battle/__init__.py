"""The battle engine: scenarios as data, two sets of kernels, and what stands on them."""
