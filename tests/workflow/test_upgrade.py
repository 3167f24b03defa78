"""A workspace of the first release, with finished and interrupted work, meets this one."""

import re

import pytest

from panocap.cli import main
from tests.support.tree import Workspace, first_release

pytestmark = pytest.mark.slow

RUN = "results/small"
INTERRUPTED = [
    f"{RUN}/regions/larger/000.jsonl",
    f"{RUN}/features/literal/things/000.zarr",
    f"{RUN}/models/instance/seed0/xe.safetensors",
]
COSTLY = ("segment", "extract_features", "train_")


def computing(workspace):
    return {
        job for job, modules in workspace.loaded() if job.startswith(COSTLY) and "torch" in modules
    }


def models(workspace):
    return {
        path: path.read_bytes() for path in workspace.path.glob(f"{RUN}/models/*/*/*.safetensors")
    }


def test_its_own_rules_compute_only_what_was_unfinished(tmp_path):
    workspace = Workspace(first_release(tmp_path), "small.yaml")
    before, table = models(workspace), workspace.table()
    config = ["compare=[panoptic]"]
    output = workspace.run("results/table1.csv", *INTERRUPTED, config=config).output
    assert computing(workspace) == {
        "segment larger 000",
        "extract_features literal things 000",
        "train_xe instance 0",
    }
    assert sorted(re.findall(r"resuming after (\d+ of \d+ \w+)", output)) == [
        "3 of 7 photos",
        "3 of 7 photos",
        "7 of 40 steps",
    ]
    assert output.count("4 photos to compute") == 2
    assert before.items() <= models(workspace).items() and workspace.table() == table[-2:]
    assert workspace.plan("results/table1.csv", config=config) == {}


def test_with_the_installed_rules_it_computes_nothing(tmp_path, capsys):
    workspace = Workspace(first_release(tmp_path), "small.yaml")
    before = models(workspace)
    assert main(["init", str(tmp_path)]) == 2 and "--upgrade" in capsys.readouterr().err
    assert main(["init", str(tmp_path), "--upgrade"]) == 0
    assert (tmp_path / "before-upgrade/workflow/rules/common.smk").exists()
    targets = [path.relative_to(tmp_path) for path in before]
    assert "rule train_scst" in workspace.run(*targets, config=["regions={shards: 1}"]).output
    assert computing(workspace) == set() and models(workspace) == before
