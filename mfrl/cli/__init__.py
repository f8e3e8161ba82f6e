"""One module per command, each with `run(values)`, which takes the composed config."""
