"""What the rules run. A step is a function whose parameters are its settings and its files."""
