# A Gaussian kernel, by random Fourier features.
name: random
size: 16
bandwidth: 0.15
