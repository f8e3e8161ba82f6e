"""Repeated games with no state: the Ising model and the Gaussian squeeze."""
