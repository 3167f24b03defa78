BIN := .venv/bin
READY := .venv/.ready
CORES ?= $(shell getconf _NPROCESSORS_ONLN)
CONDA ?= $(shell for tool in micromamba mamba conda; do command -v $$tool && break; done)
PYTHON ?= python3
SLOW ?= slow
# The solver takes CPU builds where it sees no driver. So on a login node, ask what the cluster has.
CUDA ?= $(or $(CONDA_OVERRIDE_CUDA),$(shell sinfo -h -o %G 2>/dev/null | grep -qi gpu && echo 12.9))

.PHONY: setup demo test test-slow test-slurm same-results lint format

setup: $(READY)

$(READY): envs/panocap.yaml pyproject.toml
	rm -rf .venv
ifneq ($(CONDA),)
	$(if $(CUDA),CONDA_OVERRIDE_CUDA=$(CUDA)) "$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/.venv" --file envs/panocap.yaml
	@test -z "$(CUDA)" || ls .venv/conda-meta/pytorch-*cuda*.json >/dev/null 2>&1 || { echo "No build of PyTorch and detectron2 solves for CUDA $(CUDA). See docs/reproducing.md, or add CUDA= to do without." >&2; exit 1; }
else
	@java -version 2>/dev/null || { echo "Scoring needs Java. Install it, or micromamba." >&2; exit 1; }
	$(PYTHON) -m venv .venv
endif
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/snakemake --cores $(CORES) --quiet rules progress host --configfile config/demo.yaml
	@cat results/table1.md
	@echo "For the verdicts, the figures and every caption, open results/report.html"

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile

# Three at a time, since these tests spend much of their time waiting.
test-slow: $(READY)
	$(BIN)/pytest -m '$(SLOW)' -n 3 --dist loadgroup --no-loadscope-reorder --durations 10

# Starts a private one-node Slurm. Needs root, and Debian's slurmctld, slurmd, slurm-client, munge.
test-slurm: $(READY)
	$(BIN)/pytest -m slurm

# Declares that an edit to code that computes leaves its results as they were, so users keep theirs.
same-results: $(READY)
	$(BIN)/pytest -m '' tests/test_known_answers.py
	$(BIN)/python -m panocap.plan.fingerprint

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

format: $(READY)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIN)/snakefmt Snakefile workflow
