"""Which player is better: a round robin, its statistics, and its tables and picture."""
