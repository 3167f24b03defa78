"""Fast metrics over word ids, for validation and reward. Reported scores are not these."""
