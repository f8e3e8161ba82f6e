"""Mean-field multi-agent reinforcement learning."""
