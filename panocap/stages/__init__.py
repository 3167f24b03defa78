"""A thin entry point for each rule: a function of the rule's name, which `__main__` calls."""
