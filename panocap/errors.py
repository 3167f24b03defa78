"""Workspaces from commit fc17b0e have their own copy of the rules, which imports this first."""

raise SystemExit(
    "Error: this workspace has a copy of an earlier panocap's rules. Run "
    "`panocap init --upgrade .` in it. Its configs and results are kept."
)
