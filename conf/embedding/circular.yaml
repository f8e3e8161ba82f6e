# The lowest Fourier modes.
name: circular
size: 16
