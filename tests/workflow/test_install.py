"""The product outside its checkout."""

import csv
import json
import os
import shutil
import sys

import pytest

from benchmarks.timing import portrait
from tests.support.tree import ROOT, command

pytestmark = pytest.mark.slow

ONE_ROW = [
    "compare=[panoptic]",
    "methods={panoptic: {self_critical: false}}",
    "regions={shards: 1}",
]


def test_a_wheel_in_a_clean_environment_with_rules_in_conda(default, tmp_path):
    """Snakemake and panocap come from the wheel's own environment, and all else from the rules'."""
    if not (micromamba := shutil.which("micromamba")):
        pytest.skip("needs micromamba")
    command(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)  # By way of the sdist.
    prefix = tmp_path / "env"
    # PyTorch from conda-forge, which has builds without gigabytes of CUDA.
    packages = ["python=3.11", "pip", "conda", "pytorch=2.10", "torchvision=0.25", "packaging<26"]
    into_it = ["--yes", "--prefix", prefix, "--channel", "conda-forge"]
    command(micromamba, "create", *into_it, *packages)
    command(prefix / "bin/python", "-m", "pip", "install", *tmp_path.glob("*.whl"), cwd=tmp_path)

    # With neither Java nor detectron2, the default model captions a photo.
    bare = {"cwd": tmp_path, "env": os.environ | {"PATH": f"{prefix}/bin", "PYTHONPATH": ""}}
    portrait().save(tmp_path / "portrait.jpg")
    [line] = command("panocap", "caption", "portrait.jpg", "--json", **bare).stdout.splitlines()
    assert {"man", "woman", "person"} & set(json.loads(line)["caption"].split())

    command(micromamba, "install", *into_it, "--freeze-installed", "openjdk")
    path = f"{prefix}/bin:{os.environ['PATH']}"
    clean = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "CONDA_CHANNELS": "conda-forge"}}

    assert command("panocap", "--version", **clean).stdout.startswith("panocap 0.")
    command("panocap", "init", "my work", **clean)
    assert "already has" in command("panocap", "init", "my work", check=False, **clean).stderr
    clean["cwd"] = tmp_path / "my work"
    for name, options in (("plain", []), ("conda", ["--sdm", "conda"])):
        line = [
            "snakemake",
            "results/table1.csv",
            *options,
            "--cores",
            2,
            "--configfile",
            ROOT / "tests/tiny.yaml",
        ]
        output = command(*line, "--config", f"name={name}", *ONE_ROW, **clean).output
        assert ("Activating conda environment" in output) == (name == "conda")
        [row] = csv.DictReader((tmp_path / "my work/results/table1.csv").read_text().splitlines())
        assert row["dataset"] == name and float(row["CIDEr"]) > 0
