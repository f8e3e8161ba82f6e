"""What every other folder may use: errors, settings, the registry of parts, and the machine."""
