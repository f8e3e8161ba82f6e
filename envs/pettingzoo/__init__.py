"""PettingZoo in both directions: users' environments as worlds, and what our worlds' views share."""
