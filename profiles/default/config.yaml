# Snakemake loads this profile by itself, also under another one.
rerun-incomplete: true  # After a kill, the same command carries on.
