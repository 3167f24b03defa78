"""Kill the workflow at seeded moments, run the same command again, and compare with a calm run.

The long form: python -m tests.workflow.kills FOLDER --kills 36
"""

import argparse
import hashlib
import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.server import serve
from tests.support.tree import Tree

# Snakemake names a rule as it starts its job. A kill comes a random while after that.
LONG = ("download", "segment", "extract_features", "train_xe", "train_scst")
SHORT = (
    "list_images",
    "split_captions",
    "read_masks",
    "merge_stuff",
    "predict",
    "score",
    "tabulate",
)
ORDER = ("download", *SHORT[:3], "segment", "merge_stuff", *LONG[2:], *SHORT[4:])
SETTINGS = """
compare: [panoptic]
save_seconds: 0.1
data: {limit: {train: 400}}
regions: {shards: 1}
xe: {epochs: 2}
scst: {epochs: 2}
"""


def prepare(folder, server):
    """Two trees that take the same generated archives from a slow server."""
    trees = [Tree(folder / name) for name in ("calm", "killed")]
    (folder / "settings.yaml").write_text(SETTINGS)
    for tree in trees:
        tree.configs.append(folder / "settings.yaml")
    trees[0].run("results/source/generated/caption_datasets.zip", config=["name=source"])
    server.folder, server.pause = trees[0].path / "results/source/generated", 0.03
    archives = {a.relative_to(server.folder): a.read_bytes() for a in server.folder.rglob("*.zip")}
    sums = (
        f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in archives.items()
    )
    (server.folder / "SHA256SUMS").write_text("".join(sums))
    (folder / "mirror.yaml").write_text(f"mirror: {server.url}\ndata: {{source: coco}}\n")
    for tree in trees:
        tree.configs.append(folder / "mirror.yaml")
    return trees


def kill_during(tree, rule, chance):
    """Start the workflow and SIGKILL all of it inside `rule`. False if it was past that rule."""
    process = subprocess.Popen(
        tree.arguments("results/table1.csv"),
        cwd=tree.path,
        text=True,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    lines, later = [], ORDER[ORDER.index(rule) + 1 :]
    # A long stage is killed after its first words, so as to meet its work, not its imports.
    mark = f"[{rule} " if rule in LONG else f"rule {rule}:"
    mark += "panoptic 0] training on" * rule.startswith("train")
    with process:
        for line in process.stdout:
            lines.append(line)
            if mark in line or any(f"[{other} " in line for other in later if other in LONG):
                time.sleep(chance.uniform(0.05, 1.5 if rule.startswith("train") else 0.7))
                break
        alive = process.poll() is None and mark in lines[-1]
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            jobs = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGKILL)
            for job in jobs:
                with suppress(psutil.NoSuchProcess):
                    job.kill()
    assert process.returncode in (0, -signal.SIGKILL) and "Error" not in "".join(lines), "".join(
        lines
    )
    tree.run("--unlock")
    return alive, "".join(lines)


def results(tree):
    patterns = (
        "*.csv",
        "regions/**/*.jsonl",
        "features/**/c/**/0",
        "models/**/*.safetensors",
        "scores/**/*.jsonl",
    )
    files = (file for pattern in patterns for file in (tree.path / "results/tiny").glob(pattern))
    return {
        str(file.relative_to(tree.path)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in files
        if file.is_file()
    }


def trial(folder, rules, seed=0):
    """Returns the rules in which kills landed, and all that the killed tree printed."""
    chance, hit, printed = random.Random(seed), [], ""
    with serve(folder) as server:
        calm, killed = prepare(folder, server)
        calm.run("results/table1.csv")
        for rule in sorted(rules, key=ORDER.index):
            landed, output = kill_during(killed, rule, chance)
            hit, printed = hit + [rule] * landed, printed + output
        printed += killed.run("results/table1.csv").output
    assert len(results(calm)) > 10 and results(killed) == results(calm)
    return hit, printed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kills", type=int, default=36)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rounds = [*ORDER, *(LONG * options.kills)][: options.kills]
    hit, printed = trial(options.folder.absolute(), rounds, options.seed)
    print(f"{len(rounds)} kills, and the same results as a calm run.")
    print("Inside the rule aimed at:", {rule: hit.count(rule) for rule in ORDER})
    print("Jobs that took up earlier work:", printed.count("resuming after"))
