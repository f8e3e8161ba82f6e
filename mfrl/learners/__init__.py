"""Two learners. With a mean field they are MF-Q and MF-AC, and with none, IL and AC."""
