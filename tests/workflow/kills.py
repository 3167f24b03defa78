"""Kill the workflow at seeded moments, run the same command again, and compare with a calm run.

The long form: python -m tests.workflow.kills FOLDER --kills 36
"""

import argparse
import hashlib
import os
import random
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.server import serve
from tests.support.tree import Tree

LONG = ("segment", "extract_features", "train_xe", "train_scst")
ORDER = (
    *("download", "list_images", "split_captions", "read_masks", "segment", "merge_stuff"),
    *("extract_features", "train_xe", "train_scst", "predict", "score", "tabulate"),
)
SETTINGS = """
compare: [panoptic]
save_seconds: 0
data: {limit: {train: 80}}
regions: {stuff: bright, shards: 1}
segmenters: {bright: {kind: "tests.support.lab:Bright"}}
xe: {epochs: 2}
scst: {epochs: 4}
"""
# The job stands still at a given write, so a kill finds it there on a machine of any speed.
# A long job is met as it saves progress, and a short one between writing a file and renaming it.
STAND_STILL = """
import logging, os, time
RULE, PROGRESS, LEFT = os.environ.get("STAND_STILL", "none 0 0").split()
def watch(event, arguments):
    global LEFT
    if event in ("open", "os.rename") and (handlers := logging.getLogger("panocap").handlers):
        saves = event == "open" and arguments[1] in ("a", "w") and any(
            part in str(arguments[0]) for part in (".journal", "resume.safetensors")
        )
        ours = handlers[0].formatter._fmt[1:].replace("]", " ").split()[0] == RULE
        if ours and (saves if int(PROGRESS) else event == "os.rename"):
            if not (LEFT := int(LEFT) - 1):
                print("standing still", flush=True)
                time.sleep(600)
import sys
sys.addaudithook(watch)
"""


def prepare(folder, server):
    """Two trees that take the same generated archives from a server."""
    trees = [Tree(folder / name) for name in ("calm", "killed")]
    (folder / "settings.yaml").write_text(SETTINGS)
    for tree in trees:
        tree.configs.append(folder / "settings.yaml")
    (trees[1].path / "watcher/sitecustomize.py").write_text(STAND_STILL)
    trees[0].run("results/source/generated/caption_datasets.zip", config=["name=source"])
    server.folder = trees[0].path / "results/source/generated"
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
    moment = f"{rule} 1 {chance.randint(3, 6)}" if rule in LONG else f"{rule} 0 1"
    process = subprocess.Popen(
        # A kill that misses must leave the later rules for their own kills.
        tree.arguments("results/table1.csv", "--until", rule),
        cwd=tree.path,
        env=tree.environment({"STAND_STILL": moment}),
        text=True,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    printed = ""
    with process:
        for line in process.stdout:
            printed += line
            if "standing still" in line:
                break
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            jobs = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGKILL)
            for job in jobs:
                with suppress(psutil.NoSuchProcess):
                    job.kill()
    assert process.returncode in (0, -signal.SIGKILL) and "Error" not in printed, printed
    return "standing still" in printed, printed


def results(tree):
    patterns = (
        "*.csv",
        "regions/**/*.jsonl",
        "features/**/c/**/0",
        "models/*/*/*.safetensors",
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
    print(f"{len(hit)} of {len(rounds)} kills landed, and the same results as a calm run.")
    print("Inside the rule aimed at:", {rule: hit.count(rule) for rule in ORDER})
    print("Jobs that took up earlier work:", printed.count("resuming after"))
    assert set(hit) == set(rounds), "Some rules were never killed."
