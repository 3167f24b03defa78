"""What is computed once. Snakemake decides which jobs run, and a job takes over what is here."""
