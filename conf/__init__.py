"""Hydra config groups, read as `pkg://mfrl.conf`."""
