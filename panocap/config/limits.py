"""Bounds on a search, which the command line checks before it has loaded anything."""

MAX_BEAM = 100  # Papers use 2 to 20. Memory grows with the width.
MAX_WORDS = 1000  # A paragraph has about 100.
