"""From settings to jobs: paths, parameters, resources and fingerprints. It imports no torch."""
