"""`panocap plan`, on a dry run and records that are written here."""

import json
import shlex
from base64 import urlsafe_b64encode
from pathlib import Path

import pytest

from panocap.cache.records import RECORDS
from panocap.cli import main
from panocap.cli.plan import describe
from panocap.data.photos import Photo, write_images


def command(rule, run, settings, *flags):
    words = [rule, json.dumps(settings), "--log", f"results/{run}/logs/{rule}.log", *flags]
    return f"stage() {{ :; }}; stage {shlex.join(words)}"


def finish(rule, run, settings, seconds, log, megabytes=0):
    output = Path(f"results/{run}/{rule}.out")
    photos = [Photo(str(n), "", "", True, 9, 9, 0, "") for n in range(100)]
    write_images(output.with_name("images.jsonl"), photos)
    output.write_bytes(bytes(megabytes * 10**6))
    (output.parent / "logs").mkdir(exist_ok=True)
    (output.parent / f"logs/{rule}.log").write_text(log)
    record = {"rule": rule, "shellcmd": command(rule, run, settings), "starttime": 0}
    name = urlsafe_b64encode(bytes(output)).decode()
    (RECORDS / name).write_text(json.dumps(record | {"endtime": seconds}))


def planned(*jobs):
    text = "".join(f"rule {j[0]}:\n    jobid: 1\nShell command: {command(*j)}\n\n" for j in jobs)
    return {
        line.split()[0]: " ".join(line.split()[1:]) for line in describe(text).splitlines() if line
    }


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RECORDS.mkdir(parents=True)


def test_costs_grow_with_the_photos_and_epochs_that_were_really_computed():
    light = {"segmenter": "light", "shard": [0, 1]}
    finish("segment", "small", light, 60, "100 photos to compute\n50 photos to compute", 1)
    finish("segment", "taken", light, 1, "0 photos to compute, and 100 taken over")
    finish("segment", "other", light | {"segmenter": "heavy"}, 999, "100 photos to compute")
    epochs = "training on 80 photos\nepoch 1 of 4\nepoch 2 of 4"  # Patience ended it.
    finish("train_xe", "small", {"schedule": {"epochs": 4}}, 30, epochs)
    listing = {"limit": {"train": 1000, "val": None, "test": 9999}}
    rows = planned(
        ("list_images", "large", listing, "--data", '{"source": "flickr8k"}'),
        *(("segment", "large", light | {"shard": [shard, 2]}) for shard in (0, 1)),
        ("train_xe", "small", {"schedule": {"epochs": 8}}),
    )
    assert rows["list_images"] == "1 no record new"
    assert rows["segment"] == "2 60.0 30 records new"  # 3,000 photos, at 50 a minute.
    assert rows["train_xe"] == "1 2.0 0 records epochs 4 -> 8"


def test_outside_a_workspace_it_says_so(capsys):
    assert main(["plan"]) == 2 and "no Snakefile here" in capsys.readouterr().err
