"""One thin entry point per rule. Each module offers `run`; `__main__` calls it."""
