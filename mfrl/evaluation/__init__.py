"""Which player is better: games, a round robin, its statistics, and its tables and picture."""
