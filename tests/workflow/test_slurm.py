"""The demo through a real Slurm, with training in two processes, and cancelled midway."""

import os
import shutil

import pytest

from tests.support.tree import ROOT, Tree, command

pytestmark = pytest.mark.slurm

CONFIG = ["compare=[panoptic]", "save_seconds=0.5", "device=cpu", "precision=fp32", "devices=2"]
# Cancels the running job once training has saved some state, and runs the arguments meanwhile.
CANCEL = """
(until compgen -G 'results/demo/models/*/*/xe.*.state/*/resume.safetensors'; do sleep 0.1; done
 scancel --state RUNNING --partition main) &
watcher=$!
"$@"; status=$?
kill $watcher 2>/dev/null
exit $status
"""


def test_the_slurm_run_equals_the_local_one(tmp_path, tmp_path_factory):
    if os.geteuid() or not shutil.which("slurmctld"):
        pytest.skip("needs root, Slurm and munge")
    local, cluster = (
        Tree(tmp_path / name, ROOT / "config/demo.yaml") for name in ("local", "cluster")
    )
    local.run("results/table1.csv", config=CONFIG)
    # The cluster has no network. Its download rule finds the weights in place.
    shutil.copytree(local.path / "resources", cluster.path / "resources", symlinks=True)
    quick = [
        "--slurm-init-seconds-before-status-checks",
        "1",
        "--seconds-between-status-checks",
        "1",
    ]
    snakemake = cluster.arguments(
        "results/table1.csv", "--profile", "profiles/slurm", *quick, config=CONFIG
    )
    private = [
        "unshare",
        "--mount",
        "--net",
        ROOT / "tests/workflow/slurm.sh",
        tmp_path_factory.mktemp("s"),
    ]
    output = command(*private, "bash", "-c", CANCEL, "-", *snakemake, cwd=cluster.path).output
    assert "SLURM jobid" in output and "CANCELLED" in output
    xe, scst = (
        next(cluster.path.glob(f"results/demo/logs/train_{objective}/**/*.log")).read_text()
        for objective in ("xe", "scst")
    )
    assert "resuming after" in xe and "starting 2 processes" in xe and "2 processes" in scst
    assert cluster.table() == local.table()
    model = "results/demo/models/panoptic/seed0/scst.safetensors"
    assert (cluster.path / model).read_bytes() == (local.path / model).read_bytes()
