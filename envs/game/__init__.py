"""A mean-field game with a horizon, played by a finite number of agents."""
