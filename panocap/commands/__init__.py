"""One module per command of `panocap`. Each offers `run`, which returns the exit status."""
