"""From an observation to a choice: mean fields, networks, and the acting step."""
