"""From settings to jobs, without Snakemake."""

import json
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace as Wildcards

import pytest

from panocap.config.loading import resolve
from panocap.plan import jobs
from panocap.plan.data import DataPlan
from panocap.plan.features import FeaturePlan
from panocap.plan.results import ResultPlan
from panocap.runtime.errors import PanocapError
from panocap.steps.__main__ import run
from tests.support.makers import encoded, picture
from tests.support.tree import ROOT, command


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number in range(3):
        Path(f"photos/{number}.jpg").write_bytes(encoded(picture(seed=number)))
    Path("c.csv").write_text("image,caption\n0.jpg,a cat\n1.jpg,a dog\n")


OWN = {"source": "own", "folder": "photos", "captions": "c.csv"}


def plan(**settings):
    return ResultPlan(FeaturePlan(DataPlan(resolve(settings))))


def test_where_the_photos_come_from():
    assert plan().data.roots() == [
        f"results/coco/downloads/archives/zips/{part}2014.zip" for part in ("train", "val")
    ]
    few = plan(data={"limit": {"train": 9, "val": 9, "test": 9}}).data
    assert few.roots() == ["resources/photos"] and (few.scale, few.whole) == (0.25, None)
    assert plan(data=OWN).data.roots() == ["photos"]
    with pytest.raises(PanocapError, match="gone does not exist"):
        plan(data=OWN | {"folder": "gone"}).data.roots()


def test_the_image_list_follows_the_photos_in_use_and_not_their_captions():
    def both():
        data, wildcards = plan(data=OWN).data, Wildcards(part="")
        return data.list_images_job(wildcards), data.split_captions_job(wildcards)

    listing, captions = both()
    Path("photos/2.jpg").write_bytes(b"a photo that no caption names")
    assert both() == (listing, captions)
    Path("c.csv").write_text("image,caption\n1.jpg,a hound\n0.jpg,a cat\n")
    assert both()[0] == listing and both()[1] != captions
    Path("photos/1.jpg").write_bytes(Path("photos/1.jpg").read_bytes()[::-1])
    assert both()[0] != listing


def test_a_segmenter_of_both_kinds_runs_once_and_stores_share_a_pass():
    features = plan(
        regions={"things": "light", "stuff": "light"}, compare=["panoptic", "soft"]
    ).features
    others = features.other_kinds(
        Wildcards(recipe="default", by="", kind="things", shard="003", part="")
    )
    assert features.regions_file("things", "003") == "results/coco/regions/light/003.jsonl"
    assert json.loads(others) == {
        "grid": None,
        "stuff": "results/coco/regions/light/merged/003.jsonl",
    }


def test_a_users_weights_count_by_their_content():
    def job():
        features = plan(segmenters={"deeplab": {"weights": "w.pth"}}).features
        return features.segment_job(Wildcards(segmenter="deeplab", shard="000"))

    Path("w.pth").write_text("one")
    before = job()
    Path("w.pth").touch()
    assert job() == before
    Path("w.pth").write_text("two")
    assert job() != before


def test_rows_claims_and_figures_follow_the_methods():
    results = plan(compare=["grid", "panoptic"], seeds=[0, 1])
    assert results.rows == [("grid", "xe"), ("panoptic", "xe"), ("panoptic", "scst")]
    assert [(c.claim, *rest) for c, *rest in results.claims] == [
        ("Regions beat a grid", "xe", "test"),
        ("Regions beat a grid", "xe", "dense"),
    ]
    assert results.table_scores(Wildcards(table="table3"))[:2] == [
        f"results/coco/scores/grid/seed{seed}/xe.dense.jsonl" for seed in (0, 1)
    ]
    names = {Path(path).stem for path in results.examples}
    assert names == {"boxes_and_masks", "attention_grid", "attention_panoptic"}


def test_a_model_to_start_from_is_waited_for_only_if_this_run_makes_it():
    def start(path):
        results = plan(methods={"panoptic": {"xe": {"start_from": path}}})
        results.train_xe_job(wildcards := Wildcards(method="panoptic", seed="0"))
        return results.trained_first(wildcards)

    ours = "results/coco/models/instance/seed0/xe.safetensors"
    assert start(f"./{ours}") == [ours.replace("xe.", "trained/xe.")]
    with pytest.raises(PanocapError, match="no model file"):
        start(ours.replace("coco", "other"))


@pytest.mark.parametrize(
    ("job", "flags", "message"),
    [
        ({}, ["--colour", "red"], "publish has no argument --colour"),
        ({"colour": "red"}, [], "colour: Unexpected keyword argument"),
        ({}, ["--result", "b", "c"], "--result takes one value"),
    ],
)
def test_a_stage_refuses_what_it_does_not_know(job, flags, message):
    with pytest.raises(PanocapError, match=message):
        run("publish", job, ["--result", "c.csv", "--published", "copy", *flags])
    assert not Path("copy").exists()


def test_a_command_takes_more_files_than_the_system_allows_a_program():
    name = "it's $a `name` " + "x" * 200
    Path(name).write_text("content")
    start = jobs.command(jobs.interpreter(str(ROOT), False))(["a", "label"], None)
    files = " ".join([shlex.quote(name)] * 12_000)
    line = f"{start} publish_folder '{{}}' --log log --results {files} --published out"
    assert len(line) > 2**21 and sys.executable in line
    Path("job.sh").write_text(line)  # As Snakemake does with a long command.
    command("bash", "job.sh")
    assert Path("out", name).read_text() == "content"
