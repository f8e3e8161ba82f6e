"""What a run writes: its directory, tensor files, dashboard and progress display."""
