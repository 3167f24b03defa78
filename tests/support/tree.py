"""A copy of the project in which to run Snakemake as a user does."""

import csv
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def command(*arguments, check=True, **options):
    done = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, timeout=1500, **options
    )
    done.output = done.stdout + done.stderr
    assert done.returncode == 0 or not check, done.output[-6000:]
    return done


class Tree:
    def __init__(self, path, *configs):
        self.path, self.configs = Path(path), list(configs or [ROOT / "tests/tiny.yaml"])
        for part in ("panocap", "workflow", "config", "profiles", "envs"):
            shutil.copytree(ROOT / part, self.path / part, dirs_exist_ok=True)
        shutil.copy(ROOT / "Snakefile", self.path)

    def arguments(self, *arguments, config=()):
        files = ["--configfile", *self.configs] if self.configs else []
        overrides = ["--config", *config] if config else []
        return [BIN / "snakemake", *arguments, "--cores", "2", *files, *overrides]

    def run(self, *arguments, config=(), check=True, env=None):
        line = self.arguments(*arguments, config=config)
        return command(*line, check=check, cwd=self.path, env={**os.environ, **(env or {})})

    def plan(self, *arguments, config=()):
        """How many jobs of each rule a run would start."""
        output = self.run("--dry-run", *arguments, config=config).output
        rules = Counter(re.findall(r"^(?:local)?rule (\w+):$", output, re.M))
        return {rule: count for rule, count in rules.items() if rule != "all"}

    def table(self, name="table1"):
        with (self.path / "results" / f"{name}.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))
