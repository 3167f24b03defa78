# Memory, time and GPUs are in the rules. For an account or a partition, see docs/cluster.md.
executor: slurm
jobs: 32
local-cores: 2
retries: 2  # Each retry asks for more memory and time, and takes up the work where it stopped.
rerun-incomplete: true
latency-wait: 60
slurm-status-command: squeue  # Without accounting, sacct never reports a failed job.
