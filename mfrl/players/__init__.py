"""Whoever plays an army: saved policies, bots, and users' own."""
