"""Training: self-play, the loop, and the processes and files round it."""
